from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from mpsrepro.cli.cluster_options import cluster_options
from mpsrepro.cli.options import target_options, trial_options
from mpsrepro.cli.render.output import check_writable, err, print_json
from mpsrepro.cli.render.sweep import show_sweep
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import Targets
from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro
from mpsrepro.reduce.lab import Lab
from mpsrepro.sweep.from_ops import sweep_ops
from mpsrepro.sweep.from_repro import sweep_repro
from mpsrepro.sweep.result import Bug, Sweep
from mpsrepro.sweep.samples import CannotSweep
from mpsrepro.trial.choose import first_failing

_FAILED, _SKIPPED = 1, 125


@click.command()
@target_options
@click.option("--torch", "spec", metavar="BUILD", help="The build to sweep.")
@click.option(
    "--op", "names", metavar="NAME", multiple=True, help="Sweep this op, by OpInfo's name or aten's."
)
@click.option("--all", "everything", is_flag=True, help="Sweep every op that OpInfo's samples reach.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the scripts in this folder.",
)
@click.option("--fresh", is_flag=True, help="Run everything again, even what is recorded.")
@trial_options
@cluster_options
def command(
    targets: Targets,
    session: Session,
    spec: str | None,
    names: tuple[str, ...],
    everything: bool,
    output: Path | None,
    fresh: bool,
) -> int:
    """Find which other ops, dtypes and layouts fail too, and group the failures by cause.

    Each cause gets a grid and a reduced script. With --op or --all, the device defaults to the build's
    accelerator. Here --timeout is also the limit for one case, by default 10 seconds. A sweep that was
    interrupted goes on where it stopped.

    Exits with 0 if nothing failed, 1 if something did, and 125 if nothing could be tested.

    \b
    Examples:
      mpsrepro sweep bug.py
      mpsrepro sweep --op cumsum --op nn.functional.gelu
      mpsrepro sweep --all --device cpu -o found/
    """
    if [targets.given, bool(names), everything].count(True) != 1:
        raise InputError("sweep needs exactly one of: a TARGET, --op NAME, --all")
    repros = targets.load() if targets.given else []
    if output:
        check_writable(output / "script.py")
    build = session.build(spec)
    try:
        with session.runner(reuse=not fresh, live_output=True) as runner:
            lab = Lab(runner, build, session.options, session.progress)
            sweep = _from_repro(session, lab, repros) if repros else sweep_ops(lab, session.jobs, names)
    except CannotSweep as obstacle:
        outcome = obstacle.outcome
        sweep = Sweep(device=outcome.device, build=outcome.build, notes=[f"Nothing was swept: {obstacle}"])
    except KeyboardInterrupt:
        err.print("What was done is recorded: the same command, without --fresh, goes on from there.")
        raise
    paths = [_save(bug, output) if output else None for bug in sweep.bugs]
    if session.as_json:
        print_json(_as_json(sweep, paths))
    else:
        show_sweep(sweep, paths)
    return _status(sweep)


def _from_repro(session: Session, lab: Lab, repros: Sequence[Repro]) -> Sweep:
    repro = first_failing(repros, lambda several: lab.run_all(map(lab.trial, several)))
    sweep = sweep_repro(lab, session.jobs, repro)
    session.journal.save_result("sweep", repro, session.options.device, sweep)
    return sweep


def _status(sweep: Sweep) -> int:
    if sweep.bugs or (sweep.origin and sweep.origin.failed):
        return _FAILED
    return 0 if sweep.passed or sweep.origin else _SKIPPED


def _save(bug: Bug, folder: Path) -> Path | None:
    """No other script is replaced. Data files are named after their content."""
    if bug.reduction is None:
        return None
    script, stem = bug.reduction.script.encode(), f"{bug.ops[0].strip('_')}_{bug.outcome.verdict}"
    names = (folder / (f"{stem}_{number}.py" if number > 1 else f"{stem}.py") for number in count(1))
    path = next(
        path for path in names if not path.exists() or (path.is_file() and path.read_bytes() == script)
    )
    path.write_bytes(script)
    for name, content in bug.reduction.files.items():
        (folder / name).write_bytes(content)
    return path


def _as_json(sweep: Sweep, paths: Sequence[Path | None]) -> dict[str, Any]:
    remarks = {
        kind: [to_builtins(remark) for remark in sweep.remarks if remark.kind == kind]
        for kind in ("unsupported", "unconfirmed", "untested")
    }
    return {
        "cases": sweep.cases,
        "findings": [_finding(bug, path) for bug, path in zip(sweep.bugs, paths, strict=True)],
        "device": sweep.device,
        "build": to_builtins(sweep.build),
        "origin": sweep.origin and sweep.origin.to_json(),
        "ops": sweep.ops,
        "passed": sweep.passed,
        "not_compared": sweep.not_compared,
        **remarks,
        "notes": sweep.notes,
    }


def _finding(bug: Bug, path: Path | None) -> dict[str, Any]:
    return {
        "ops": bug.ops,
        "summary": bug.summary,
        "script": bug.reduction and bug.reduction.script,
        "outcome": bug.outcome.to_json(),
        "cases": bug.cases,
        "conditions": to_builtins(bug.reduction.conditions if bug.reduction else ()),
        "grid": to_builtins(bug.grid),
        "file": path and str(path),
    }
