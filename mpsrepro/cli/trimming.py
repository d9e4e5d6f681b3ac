"""rich pads the lines of a table with spaces, which spoil what is piped or copied."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.control import Control
from rich.segment import Segment
from rich.text import Text


class TrimLines(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [each if isinstance(each, Text | Control) else _Trimmed(each) for each in renderables]


@dataclass
class _Trimmed:
    renderable: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in Segment.split_lines(console.render(self.renderable, options)):
            while line and not line[-1].text.strip():
                line.pop()
            yield from line[:-1]
            yield from (last._replace(text=last.text.rstrip()) for last in line[-1:])
            yield Segment.line()
