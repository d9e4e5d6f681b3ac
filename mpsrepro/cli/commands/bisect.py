import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from mpsrepro.bisect.marking.by_metric import Metric
from mpsrepro.bisect.marking.rule import Rule
from mpsrepro.bisect.request import Request
from mpsrepro.bisect.result import Answer
from mpsrepro.bisect.wheels import ordered_wheels, wheel_named
from mpsrepro.builds.source.repository import open_clone
from mpsrepro.cli.bisect_search import Search
from mpsrepro.cli.cluster_options import cluster_options
from mpsrepro.cli.options import target_options, trial_options
from mpsrepro.cli.render.bisect import show_answer
from mpsrepro.cli.render.outcome import diagnosis_facts
from mpsrepro.cli.render.output import err, out, print_json, render_facts
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import Targets
from mpsrepro.common.errors import InputError
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Runner, Trial
from mpsrepro.diagnosis.history import history_of
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.diagnosis.result import Diagnosis
from mpsrepro.reduce.lab import Lab
from mpsrepro.trial.choose import first_failing
from mpsrepro.trial.tally import tally

NO_CHANGE_FOUND = 1


def _pattern(ctx: click.Context, param: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise click.BadParameter(f"{text!r} is not a regular expression: {error}") from error


def _metric(ctx: click.Context, param: click.Parameter, text: Any) -> Metric | None:
    if text in ("time", "memory"):
        return Metric(text)
    pattern = _pattern(ctx, param, text)
    if pattern and not pattern.groups:
        raise click.BadParameter(r"give time, memory, or a regex with a group for the number: 'loss (\S+)'")
    return Metric(pattern) if pattern else None


@click.command()
@target_options
@click.option("--good", metavar="BUILD", help="A build that passes. Newer than --bad, it looks for the fix.")
@click.option("--bad", metavar="BUILD", help="A build that fails.")
@click.option(
    "--stop-at",
    type=click.Choice(["release", "nightly", "commit"]),
    default="commit",
    help="The last stage.  [default: commit]",
)
@click.option(
    "--wheels",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Bisect the wheels in this folder.",
)
@click.option("--from-source", is_flag=True, help="Build commits, to go from suspects to one commit.")
@click.option("--any-failure", is_flag=True, help="Any failure is bad, and not only the same one.")
@click.option("--match", metavar="REGEX", callback=_pattern, help="Bad when the output matches.")
@click.option("--metric", metavar="time|memory|REGEX", callback=_metric, help="Bisect a change in a number.")
@click.option("--whole-program", is_flag=True, help="Run all of a long program, and not only its failing op.")
@click.option("--fresh", is_flag=True, help="Run again what the journal already knows.")
@trial_options
@cluster_options
def command(
    targets: Targets,
    session: Session,
    any_failure: bool,
    match: re.Pattern[str] | None,
    metric: Metric | None,
    whole_program: bool,
    fresh: bool,
    **where: Any,
) -> int:
    """Find the release, nightly and commit that broke a repro, or fixed it.

    With no bounds it tries the newest build and your own, and finds the other end by itself. BUILD is a
    release, latest, nightly, a date, git:REV, or the path of a wheel, interpreter or environment. The same
    command goes on where an interrupted one stopped.

    Exits with 0 if it found the change or a range that holds it, and 1 if not.

    \b
    Examples:
      mpsrepro bisect bug.py
      mpsrepro bisect bug.py --good 2.4.1 --bad 2026-06-01
      mpsrepro bisect train.py --good 2.4 --bad 2.6 --metric time
    """
    if not targets.given:
        raise InputError("name a repro to bisect: a script, a report, -c CODE, -m MODULE or -- COMMAND")
    if sum(map(bool, (any_failure, match, metric))) > 1:
        raise InputError("--any-failure, --match and --metric exclude each other")
    repros = targets.load()
    shortens = not (whole_program or any_failure or match or metric)
    session = session.for_measuring() if metric else session
    request = _request(session, **where)
    with session.runner(reuse=not fresh) as runner:
        repro = first_failing(repros, lambda repros: _first_looks(session, runner, request, repros))
        search = Search(session, runner, request, Rule(repro.source, any_failure, match), metric, fresh)
        try:
            searched, answer, flags = search.shortest_way(repro) if shortens else search.over(repro)
        except KeyboardInterrupt:
            err.print(f"What has been tested is kept. The same command{' without --fresh' * fresh} goes on.")
            raise
        diagnosis = None
        if not metric and answer.status not in ("never-fails", "untestable"):
            session.journal.save_result("bisect", repro, session.options.device, answer)
            diagnosis = _diagnose(session, runner, searched, answer)
    confirm = _confirming_command(targets, repro, answer, [*flags, *session.flags, *session.cluster_flags])
    if session.as_json:
        print_json(answer.to_json() | {"confirm": confirm, "diagnosis": to_builtins(diagnosis)})
    else:
        show_answer(answer, searched, metric, confirm)
        if diagnosis:
            out.print(render_facts(diagnosis_facts(diagnosis)))
    return 0 if answer.edges else NO_CHANGE_FOUND


def _request(
    session: Session, good: str | None, bad: str | None, wheels: Path | None, stop_at: Any, from_source: bool
) -> Request:
    sources = session.options.sources
    if from_source and stop_at != "commit":
        raise InputError(f"--from-source and --stop-at {stop_at} exclude each other")
    if sources.repo:
        open_clone(sources)
    folder = ordered_wheels(wheels, sources) if wheels else []
    good_end, bad_end = (
        None if spec is None else wheel_named(spec, folder) or session.build(spec) for spec in (good, bad)
    )
    if good_end and good_end == bad_end:
        raise InputError(f"--good and --bad are the same build, {good_end.label}")
    return Request(
        good=good_end,
        bad=bad_end,
        own=None if wheels or bad_end else _own_torch(session),
        wheels=folder,
        stop_at=stop_at,
        width=session.jobs if session.cluster_flags else 1,
        from_source=from_source or sources.build_command is not None,
        sources=sources,
    )


def _own_torch(session: Session) -> Build | None:
    with suppress(InputError):  # A program's environment need not have one.
        return session.build(None)
    return None


def _first_looks(
    session: Session, runner: Runner, request: Request, repros: Sequence[Repro]
) -> Iterator[Outcome]:
    """Each repro on the builds that are most likely to fail."""
    builds = [
        build for build in (request.bad or request.own, *request.wheels[-1:], *request.wheels[:1]) if build
    ]
    if (hint := repros[0].torch_hint) and not (request.bad or request.wheels):
        with suppress(InputError):
            builds.append(session.build(re.split(r"\.dev|[a-z+]", hint)[0]))
    for repro in repros:
        trials = [Trial(repro=repro, build=build, options=session.options) for build in builds]
        yield tally(runner(trials)) if trials else Outcome(repro=repro.name, verdict="skip")


def _diagnose(session: Session, runner: Runner, repro: Repro, answer: Answer) -> Diagnosis | None:
    """Only where no build passes: a change between two builds says whose bug it is."""
    bad = next((each for each in answer.tested if each.mark == "bad" and each.outcome.failed), None)
    if answer.status != "always-fails" or bad is None:
        return None
    lab = Lab(runner, bad.build, session.options, session.progress)
    return diagnose(lab, repro, bad.outcome, history_of(session.journal, lab.trial(repro), bad.outcome))


def _confirming_command(targets: Targets, repro: Repro, answer: Answer, flags: list[str]) -> str | None:
    sides = [side.build for edge in answer.edges for side in (edge.before, edge.after)]
    if len(sides) > 2 and answer.edges[0].direction == "fix":
        sides = sides[2:] + sides[:2]
    builds = [word for build in dict.fromkeys(sides) for word in ("--torch", build.label)]
    return targets.command_for(repro, "run", *builds, *flags) if builds else None
