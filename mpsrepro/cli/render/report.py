"""What stands beside a drafted issue, on standard error: whose bug it is, and what to do with the draft."""

from collections.abc import Sequence
from pathlib import Path

from mpsrepro.cli.render.outcome import diagnosis_facts
from mpsrepro.cli.render.output import err, plain, print_command, render_facts
from mpsrepro.report.pipeline import Report

_NOT_ALONE = "The script does not fail by itself: add what it needs, or a maintainer cannot run it."


def show_advice(
    report: Report, output: str | None, to_attach: Sequence[Path], with_nightly: str | None
) -> None:
    draft = report.draft
    err.print(
        render_facts((f"{label:<10}", value) for label, value in diagnosis_facts(report.evidence.diagnosis))
    )
    lines = [
        ("title", draft.title),
        ("labels", ", ".join(draft.labels)),
        ("wrote", output),
        *(("attach", str(path)) for path in to_attach),
        ("duplicates", draft.duplicates),
        ("post at", draft.url),
    ]
    for label, text in lines:
        if text:  # not in a table, since a folded address cannot be clicked
            err.print(plain(f"  {label:<10}  ", "dim") + plain(text), soft_wrap=True)
    err.print("Nothing was posted. Read it, add a few words of your own, and post it yourself.")
    if not report.evidence.shown.stands_alone:
        err.print(_NOT_ALONE, style="bold yellow")
    if with_nightly:
        err.print("The newest nightly was not tried, and a maintainer will ask. To add it:")
        print_command(with_nightly, console=err)
