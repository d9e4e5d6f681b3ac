import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click
from msgspec import structs, to_builtins

from mpsrepro.cli.main import INTERRUPTED
from mpsrepro.cli.options import leak_option, patience_option, target_options, trial_options
from mpsrepro.cli.output_file import check_output
from mpsrepro.cli.render.output import err, plain, print_command, print_json
from mpsrepro.cli.render.reduction import show_reduction
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import Targets
from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.pipeline import find_failure, reduce_op, reduce_repro
from mpsrepro.reduce.result import NotReduced, Reduction
from mpsrepro.reduce.saved import recorded_failure
from mpsrepro.trial.choose import first_failing

NOT_REDUCED = 1
_INTERRUPTED = "Stopped with Ctrl-C: this is the best so far."


@click.command()
@target_options
@click.option("--torch", "spec", metavar="BUILD", help="The build on which it fails.")
@click.option("--good", metavar="BUILD", help="A build on which it passes, as a reduced source then must.")
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the script here."
)
@patience_option
@leak_option
@click.option("--fresh", is_flag=True, help="Run the program even if its failing op is recorded.")
@trial_options
def command(
    targets: Targets,
    session: Session,
    spec: str | None,
    good: str | None,
    output: Path | None,
    repeat: int | None,
    leak: bool,
    fresh: bool,
) -> int:
    """Make the smallest script that fails in the same way, and say which conditions matter.

    The failing op is lifted out of the program and shrunk. Where no op can be named, the source is cut down.
    The script goes to standard output, and the rest to standard error. Ctrl-C gives the best so far.

    Exits with 0 if there is a result, and 1 if the repro does not fail.

    \b
    Examples:
      mpsrepro reduce train.py -o bug.py
      mpsrepro reduce --trust -- whisper a.m4a --device mps
    """
    if not targets.given:
        raise InputError("reduce needs a TARGET, -c CODE, -m MODULE, or a command after --")
    repros = targets.load()
    if output:
        check_output(output, targets, repros)
    options = structs.replace(session.options, leak=leak)
    build, good_build = session.build(spec), session.build(good) if good else None
    labs: list[Lab] = []

    @contextmanager
    def open_lab() -> Iterator[Lab]:
        # Standard output is for the script, not for what the program prints.
        with redirect_stdout(sys.stderr), session.runner(reuse=False, live_output=True) as runner:
            labs.append(Lab(runner, build, options, session.progress, good_build))
            yield labs[-1]

    status = 0
    try:
        reduction = _reduce(session, open_lab, repros, repeat, fresh)
    except NotReduced as refusal:
        _show_refusal(session, refusal)
        return NOT_REDUCED
    except KeyboardInterrupt:
        if not labs or (best := labs[-1].best) is None:
            raise
        status, reduction = INTERRUPTED, structs.replace(best, notes=(*best.notes, _INTERRUPTED))
    if options.env:
        variables = f"It was seen to fail with {', '.join(options.env)} set."
        reduction = structs.replace(reduction, notes=(*reduction.notes, variables))
    saved = _save(reduction, output)
    if session.as_json:
        print_json(_as_json(reduction, saved))
    else:
        show_reduction(reduction, saved)
        if output:
            build_flags = ["--torch", spec] if spec else []
            print_command(shlex.join(["mpsrepro", "report", str(output), *build_flags]), "next", err)
    return status


def _reduce(
    session: Session,
    open_lab: Callable[[], AbstractContextManager[Lab]],
    repros: Sequence[Repro],
    repeat: int | None,
    fresh: bool,
) -> Reduction:
    repro = repros[0]
    try:
        with open_lab() as lab:
            repro = first_failing(repros, lambda several: lab.run_all(map(lab.trial, several)))
            recorded = None if fresh else recorded_failure(session.journal, repro, lab.build, lab.options)
            reduction = recorded and reduce_op(lab, recorded)
            reduction = reduction or reduce_repro(lab, repro, find_failure(lab, repro, repeat))
    except KeyboardInterrupt:
        # A server never ends, so the first Ctrl-C only ends the program, once an op of it has failed.
        found = [outcome for trial, outcome in session.cut_short if trial.repro is repro and outcome.op]
        if not (found and repro.is_program):
            raise
        with open_lab() as lab:
            reduction = reduce_op(lab, found[0])
        if reduction is None:
            raise
    session.journal.save_result("reduce", repro, session.options.device, reduction)
    return reduction


def _save(reduction: Reduction, output: Path | None) -> list[Path]:
    """Data files are named after their content, so they replace nothing but themselves."""
    contents = {output: reduction.script.encode()} if output else {}
    folder = output.parent if output else Path()
    contents |= {folder / name: content for name, content in reduction.files.items()}
    for path, content in contents.items():
        path.write_bytes(content)
    return list(contents)


def _as_json(reduction: Reduction, saved: Sequence[Path]) -> dict[str, Any]:
    return {
        "script": reduction.script,
        "outcome": reduction.outcome.to_json(),
        "method": reduction.method,
        "summary": reduction.summary,
        "conditions": to_builtins(reduction.conditions),
        "files": list(map(str, saved)),
        "notes": reduction.notes,
    }


def _show_refusal(session: Session, refusal: NotReduced) -> None:
    if session.as_json:
        print_json({"script": None, "outcome": refusal.outcome.to_json(), "notes": [str(refusal)]})
    err.print(plain(f"mpsrepro: {refusal}"), soft_wrap=True)
