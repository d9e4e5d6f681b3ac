import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click
from msgspec import structs, to_builtins

from mpsrepro.cli.options import target_options, trial_options
from mpsrepro.cli.output import err, plain, print_command, print_json
from mpsrepro.cli.output_file import check_output
from mpsrepro.cli.session import Session
from mpsrepro.cli.show_diagnosis import show_diagnosis
from mpsrepro.cli.targets import Targets
from mpsrepro.data.build import Build
from mpsrepro.errors import InputError
from mpsrepro.report.draft import Draft, write_draft
from mpsrepro.report.inquiry import Inquiry, NoFailure

DOES_NOT_FAIL = 1
_YOURS_TO_POST = "Nothing was posted. Read it, add a few words of your own, and post it yourself."


@click.command()
@target_options
@click.option("--torch", "specs", metavar="BUILD", multiple=True, help="Also try this build; repeatable.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here."
)
@click.option("--no-reduce", is_flag=True, help="Paste the script as it is.")
@click.option("--comment", is_flag=True, help="The short form, for an existing thread.")
@click.option("--open", "opens", is_flag=True, help="Open PyTorch's bug form, with the title filled in.")
@click.option(
    "--repeat", type=click.IntRange(min=1), metavar="N", help="Wait up to N runs for a rare failure."
)
@click.option("--leak", is_flag=True, help="Also look for memory that keeps growing.")
@click.option("--fresh", is_flag=True, help="Run again what the journal already knows.")
@trial_options
def command(
    targets: Targets,
    session: Session,
    specs: tuple[str, ...],
    output: Path | None,
    no_reduce: bool,
    comment: bool,
    opens: bool,
    repeat: int | None,
    leak: bool,
    fresh: bool,
) -> int:
    """Write the issue for a failing repro, in PyTorch's bug form. It is never posted.

    It holds a reduced script that was seen to fail, the conditions, what earlier runs, bisects and sweeps
    found, a regression test, and the versions. The report goes to standard output, advice to standard error.

    Exits with 0 if there is a report, and 1 if the repro does not fail.

    \b
    Examples:
      mpsrepro report bug.py --torch nightly -o issue.md --open
      mpsrepro report https://github.com/pytorch/pytorch/issues/105284 --torch latest --comment
    """
    if not targets.given:
        raise InputError("report needs a TARGET, -c CODE, -m MODULE, or a command after --")
    repros = targets.load()
    if output:
        check_output(output, targets, repros)
    builds, options = _builds(session, specs), structs.replace(session.options, leak=leak)
    newest_nightly = builds[specs.index("nightly")] if "nightly" in specs else None
    try:
        with session.runner(reuse=False, live_output=True) as runner:
            inquiry = Inquiry(runner, session.journal, options, session.progress, fresh)
            case = inquiry.open_case(repros, list(dict.fromkeys(builds)), repeat, newest_nightly)
            for warning in case.warnings:
                err.print(plain(warning, "bold yellow"), soft_wrap=True)
            evidence = inquiry.gather(case, reduce=not no_reduce, brief=comment)
    except NoFailure as refusal:
        if session.as_json:
            print_json({"title": None, "labels": None, "body": None, "notes": [str(refusal)]})
        err.print(plain(f"mpsrepro: {refusal}"), soft_wrap=True)
        return DOES_NOT_FAIL
    draft = write_draft(evidence, case.redactor, case.repro.url if comment else None, as_comment=comment)
    if output:
        output.write_text(draft.document, encoding="utf-8")
    saved = list(_save_files(evidence.exhibit.repro.files, output))
    if session.as_json:
        extras = {
            "diagnosis": to_builtins(case.diagnosis),
            "notes": case.warnings,
            "files": list(map(str, saved)),
        }
        print_json(to_builtins(draft) | extras | {"outcome": evidence.exhibit.outcome.to_json()})
    elif not output:
        click.echo(draft.document.encode(), nl=False)
    show_diagnosis(case.diagnosis, err)
    _advise(draft, output, saved)
    if not evidence.tried_newest_nightly and not newest_nightly:
        given = [word for spec in (*specs, "nightly") for word in ("--torch", spec)]
        err.print("The newest nightly was not tried, and a maintainer will ask. To add it:")
        print_command(targets.command_for(case.repro, "report", *given, *session.flags), console=err)
    if opens and not webbrowser.open(draft.url):
        err.print("No browser could be opened: follow the address above.")
    return 0


def _builds(session: Session, specs: Sequence[str]) -> list[Build]:
    """Those that were named, and then the user's own."""
    if not specs:
        return [session.build(None)]
    builds = [session.build(spec) for spec in specs]
    with suppress(InputError):  # A program's environment need not have one.
        builds.append(session.build(None))
    return builds


def _save_files(files: dict[str, bytes], output: Path | None) -> Iterator[Path]:
    """Data that was too large to paste. It is named after its content, so it replaces nothing else."""
    for name, content in files.items():
        path = (output.parent if output else Path()) / name
        path.write_bytes(content)
        yield path


def _advise(draft: Draft, output: Path | None, saved: Sequence[Path]) -> None:
    lines = [
        ("title", draft.title),
        ("labels", ", ".join(draft.labels)),
        ("wrote", str(output or "")),
        *(("attach", str(path)) for path in saved),
        ("duplicates", draft.duplicates),
        ("post at", draft.url),
    ]
    for label, text in lines:
        if text:
            err.print(plain(f"  {label:<10}  ", "dim") + plain(text), soft_wrap=True)
    err.print(_YOURS_TO_POST)
