"""The order in which delta debugging leaves things out."""

from collections.abc import Iterator


def chunks(count: int) -> Iterator[tuple[int, int]]:
    """Ranges of `count` items: all, halves, quarters and so on down to each one. Later ones come first."""
    size = count
    while size:
        yield from ((max(end - size, 0), end) for end in range(count, 0, -size))
        size = (size + 1) // 2 if size > 1 else 0
