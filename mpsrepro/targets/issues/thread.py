"""The repros of a bug report, which is one post or a thread of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Header, Repro
from mpsrepro.targets.header import read_header
from mpsrepro.targets.issues.duplicates import without_duplicates
from mpsrepro.targets.issues.fragment import Fragment
from mpsrepro.targets.issues.linking import Script, Thread
from mpsrepro.targets.issues.reading import read_inline_code, read_post
from mpsrepro.targets.issues.statement import join_script
from mpsrepro.targets.issues.version_hint import torch_version
from mpsrepro.targets.limits import check_report

FRAGMENT_LIMIT = 1000


@dataclass(frozen=True)
class Post:
    name: str
    text: str
    url: str | None = None
    title: str | None = None


def report_repros(posts: Sequence[Post], context: Sequence[Post] = ()) -> list[Repro]:
    """`context` is the earlier posts that these may build on. Never empty."""
    name = posts[0].name
    everything = "\n".join(post.text for post in [*context, *posts])
    check_report(everything, name)
    found = scripts_of(posts, context, read_post)
    if all(script.is_excerpt for _, script in found):
        found += scripts_of(posts, context, read_inline_code)
    if not found:
        raise InputError(f"found no code to run in {name}")
    if all(script.problem for _, script in found):
        post, script = min(found, key=lambda pair: pair[1].is_excerpt)
        raise InputError(
            f"no code in the report can run: {post.name}:{script.fragment.line}: {script.problem}"
        )
    hint = torch_version(everything)
    return named_apart([as_repro(script, post, hint) for post, script in found if not script.is_excerpt])


def scripts_of(
    posts: Sequence[Post], context: Sequence[Post], read: Callable[[str], list[Fragment]]
) -> list[tuple[Post, Script]]:
    try:
        earlier, own = [read(post.text) for post in context], [read(post.text) for post in posts]
        post_of = {fragment: post for post, found in zip(posts, own, strict=True) for fragment in found}
        if sum(map(len, earlier + own)) > FRAGMENT_LIMIT:
            raise InputError(f"{posts[0].name} has more pieces of code than the limit of {FRAGMENT_LIMIT:,}")
        scripts = [script for script in Thread(earlier + own).scripts() if script.fragment in post_of]
        return [(post_of[script.fragment], script) for script in without_duplicates(scripts)]
    except RecursionError as error:
        raise InputError(f"{posts[0].name} has code that is nested too deeply to read") from error


def as_repro(script: Script, post: Post, thread_hint: str | None) -> Repro:
    name = f"{post.name}:{script.fragment.line}"
    source = "" if script.problem else join_script(script.statements)
    return Repro(
        name=name,
        source=source,
        header=header_of(source, post),
        from_report=True,
        url=post.url,
        torch_hint=torch_version(post.text) or thread_hint,
        unreadable=script.problem and f"{name}: {script.problem}",
    )


def header_of(source: str, post: Post) -> Header:
    try:
        header = read_header(source, post.name)
    except InputError:  # The user cannot mend a stranger's header, and the code runs without it.
        header = Header()
    return replace(header, title=header.title or post.title, upstream=header.upstream or post.url)


def named_apart(repros: list[Repro]) -> list[Repro]:
    """One line can hold several commands."""
    seen: Counter[str] = Counter()
    named = []
    for repro in repros:
        seen[repro.name] += 1
        named.append(
            replace(repro, name=f"{repro.name}.{seen[repro.name]}") if seen[repro.name] > 1 else repro
        )
    return named
