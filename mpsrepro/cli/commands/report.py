import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs, to_builtins

from mpsrepro.cli.options import leak_option, patience_option, target_options, trial_options
from mpsrepro.cli.output_file import check_output
from mpsrepro.cli.render.outcome import diagnosis_facts
from mpsrepro.cli.render.output import err, plain, print_command, print_json, render_facts
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import Targets
from mpsrepro.common.errors import InputError
from mpsrepro.data.build import Build
from mpsrepro.data.repro import Repro
from mpsrepro.report.evidence import Evidence
from mpsrepro.report.pipeline import Case, Found, Inquiry, NoFailure, Request
from mpsrepro.report.text.draft import Draft, write_draft

DOES_NOT_FAIL = 1
_NOT_ALONE = "The script does not fail by itself: add what it needs, or a maintainer cannot run it."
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
@patience_option
@leak_option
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
      mpsrepro report ISSUE_URL --torch latest --comment
    """
    if not targets.given:
        raise InputError("report needs a TARGET, -c CODE, -m MODULE, or a command after --")
    repros = targets.load()
    if output:
        check_output(output, targets, repros)
    builds, options = _builds(session, specs), structs.replace(session.options, leak=leak)
    request = Request(
        builds=list(dict.fromkeys(builds)),
        newest_nightly=builds[specs.index("nightly")] if "nightly" in specs else None,
        options=options,
        tries=repeat,
        fresh=fresh,
        reduce=not no_reduce,
        brief=comment,
    )
    try:
        case, evidence = _investigate(session, request, repros)
    except NoFailure as refusal:
        if session.as_json:
            print_json({"title": None, "labels": None, "body": None, "notes": [str(refusal)]})
        err.print(plain(f"mpsrepro: {refusal}"), soft_wrap=True)
        return DOES_NOT_FAIL
    draft = write_draft(evidence, case.redactor, case.repro.url, as_comment=comment)
    saved = _save(draft, evidence, output)
    if session.as_json:
        print_json(_as_json(draft, case, evidence, saved))
    elif not output:
        click.echo(draft.document.encode(), nl=False)
    err.print(render_facts(diagnosis_facts(case.diagnosis)))
    _show_draft(draft, output, saved)
    if not evidence.shown.stands_alone:
        err.print(_NOT_ALONE, style="bold yellow")
    if not evidence.tried_newest_nightly and not request.newest_nightly:
        given = [word for spec in (*specs, "nightly") for word in ("--torch", spec)]
        err.print("The newest nightly was not tried, and a maintainer will ask. To add it:")
        print_command(targets.command_for(case.repro, "report", *given, *session.flags), console=err)
    if opens and not webbrowser.open(draft.url):
        err.print("No browser could be opened: follow the address above.")
    return 0


def _investigate(session: Session, request: Request, repros: Sequence[Repro]) -> tuple[Case, Evidence]:
    session = replace(session, as_json=True)  # so that a program's live output stays out of the report

    def from_failure(inquiry: Inquiry, found: Found) -> tuple[Case, Evidence]:
        case = inquiry.open_case(found)
        for warning in case.warnings:
            err.print(plain(warning, "bold yellow"), soft_wrap=True)
        return case, inquiry.gather(case)

    try:
        with session.runner(reuse=False, live_output=True) as runner:
            inquiry = Inquiry(runner, session.journal, request, session.progress)
            return from_failure(inquiry, inquiry.find_failure(repros))
    except KeyboardInterrupt:
        # A server never ends, so Ctrl-C ends only the program, once an op of it has failed.
        ended = [
            Found(t.repro, t.build, each) for t, each in session.cut_short if t.repro.is_program and each.op
        ]
        if not ended:
            raise
    once = replace(request, options=structs.replace(request.options, watch="only"), reduce=True)
    with session.runner(reuse=False) as runner:
        return from_failure(Inquiry(runner, session.journal, once, session.progress), ended[0])


def _builds(session: Session, specs: Sequence[str]) -> list[Build]:
    """Those that were named, and then the user's own."""
    if not specs:
        return [session.build(None)]
    builds = [session.build(spec) for spec in specs]
    with suppress(InputError):  # A program's environment need not have one.
        builds.append(session.build(None))
    return builds


def _save(draft: Draft, evidence: Evidence, output: Path | None) -> list[Path]:
    """Returns the data that was too large to paste. It is named after its content, so it replaces nothing."""
    if output:
        output.write_text(draft.document, encoding="utf-8")
    folder = output.parent if output else Path()
    files = {folder / name: content for name, content in evidence.shown.repro.files.items()}
    for path, content in files.items():
        path.write_bytes(content)
    return list(files)


def _as_json(draft: Draft, case: Case, evidence: Evidence, saved: Sequence[Path]) -> dict[str, Any]:
    return {
        **to_builtins(draft),
        "script": evidence.shown.repro.source or None,
        "test": evidence.test,
        "diagnosis": to_builtins(case.diagnosis.reworded(case.redactor.text)),
        "notes": list(map(case.redactor.text, case.warnings)),
        "files": list(map(str, saved)),
    }


def _show_draft(draft: Draft, output: Path | None, saved: Sequence[Path]) -> None:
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
