"""The commits that an answer leaves in question."""

from rich.console import Group, RenderableType
from rich.table import Table

from mpsrepro.bisect.edge import Edge, Suspect
from mpsrepro.cli.output import plain


def suspects_table(edge: Edge) -> RenderableType:
    """Only builds can name the commit. Until they have, these are suspects."""
    is_settled = edge.stage == "commit" and edge.status == "found"
    heading = "The commit" if is_settled else "Suspects, ranked by what they change (not tested one by one)"
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for suspect in edge.suspects:
        table.add_row(plain(suspect.commit[:12], "yellow"), _details(suspect, with_reason=not is_settled))
    return Group(plain(heading, "bold"), table)


def _details(suspect: Suspect, *, with_reason: bool) -> RenderableType:
    lines = [plain(suspect.subject), plain(suspect.url, "cyan")]
    if suspect.cherry_pick:
        lines.append(plain(f"cherry-picked as {suspect.cherry_pick[:12]}", "dim"))
    if with_reason:
        lines.append(plain(suspect.why, "dim"))
    return Group(*lines)
