"""The indented list of labels and values that most screens are made of."""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

Fact = tuple[RenderableType, RenderableType]


def render_facts(facts: Iterable[Fact]) -> Padding:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for fact in facts:
        table.add_row(*fact)
    return Padding(table, (0, 0, 0, 2), expand=False)
