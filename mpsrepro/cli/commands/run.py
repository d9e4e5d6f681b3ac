from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import NamedTuple

import click
from msgspec import structs

from mpsrepro.cli.cluster_options import cluster_options
from mpsrepro.cli.main import INTERRUPTED
from mpsrepro.cli.options import leak_option, target_options, trial_options
from mpsrepro.cli.render.baseline import comparison_json, show_comparison
from mpsrepro.cli.render.output import check_writable, err, out, print_json
from mpsrepro.cli.render.results import Result, show_results
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import Targets
from mpsrepro.common.progress import Activity
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Runner, Trial
from mpsrepro.diagnosis.blame import is_on_cpu
from mpsrepro.diagnosis.history import history_of
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.reduce.lab import Lab
from mpsrepro.run.baseline import compare_with, read_results
from mpsrepro.run.junit import junit_xml
from mpsrepro.trial.tally import tally

FAILED, ALL_SKIPPED = 1, 125
MOST_REPEATS = 1_000_000
_LONGEST_MINIMAL_REPRO = 40


class _Plan(NamedTuple):
    session: Session
    trials: list[Trial]


@click.command()
@target_options
@click.option(
    "--torch", "specs", metavar="BUILD", multiple=True, help="The build to run on; repeat for a table."
)
@click.option(
    "--repeat",
    type=click.IntRange(1, MOST_REPEATS),
    default=1,
    metavar="N",
    help="Run each N times, for the rate.",
)
@leak_option
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML.")
@click.option("--baseline", metavar="FILE", help="Fail only on what is new since this output of --json.")
@trial_options
@partial(cluster_options, every_kind=True)
def command(
    targets: Targets,
    session: Session,
    specs: tuple[str, ...],
    repeat: int,
    leak: bool,
    junit: Path | None,
    baseline: str | None,
) -> int:
    """Run repros in a sandbox, and say whether each fails, how, and in which op.

    TARGET is a script, a folder, a catalogue name, a bug report (a file or a GitHub URL), or - for
    standard input. With none, the catalogue runs. BUILD is a release, latest, nightly, a date, git:REV,
    or the path of a wheel, interpreter or environment.

    Exits with 0 if something passed and nothing failed, 1 if something failed, 125 if all was skipped.

    \b
    Examples:
      mpsrepro run bug.py --repeat 20
      mpsrepro run bug.py --torch 2.4.1 --torch nightly
      mpsrepro run --device cpu
      mpsrepro run repros/ --torch nightly --baseline yesterday.json
      mpsrepro run --trust -- whisper a.m4a --device mps
    """
    repros = targets.load()
    earlier = None if baseline is None else read_results(baseline)
    if junit:
        check_writable(junit)
    plans = [_Plan(each, _trials(each, repros, specs, leak)) for each in (session, *session.others)]
    results, interrupted = _run(plans, repeat)
    outcomes = [result.outcome for result in results]
    comparison = None if earlier is None else compare_with(earlier, outcomes)
    alarming = [change.now for change in comparison.having("broken")] if comparison else outcomes

    def next_command(result: Result) -> str:
        ran_in = next(
            (plan.session for plan in plans if plan.session.machine == result.outcome.machine), session
        )
        if not result.repro.is_program and result.repro.source.count("\n") <= _LONGEST_MINIMAL_REPRO:
            bad = ["--bad", result.build.label] if specs else []
            return targets.command_for(result.repro, "bisect", *bad, *session.flags, *ran_in.cluster_flags)
        build = ["--torch", result.build.label] if specs else []
        return targets.command_for(result.repro, "reduce", *build, *session.flags)

    if junit:
        junit.write_bytes(junit_xml(outcomes))
    if session.as_json:
        changes = {"baseline": comparison_json(comparison)} if comparison else {}
        print_json({"results": [result.to_json() for result in results], **changes})
    else:
        live = (repros[0].is_program or session.options.watch == "only") and not session.cluster_flags
        show_results(results, alarming, next_command, shown_live=live)
    if baseline and comparison:
        show_comparison(comparison, baseline, err if session.as_json else out)
    return INTERRUPTED if interrupted else _exit_status(outcomes, alarming)


def _trials(
    session: Session, repros: Sequence[Repro], specs: Sequence[str | None], leak: bool
) -> list[Trial]:
    builds = dict.fromkeys(session.build(spec) for spec in specs or [None])
    options = structs.replace(session.options, leak=leak)
    return [Trial(repro=repro, build=build, options=options) for build, repro in product(builds, repros)]


def _run(plans: Sequence[_Plan], repeat: int) -> tuple[list[Result], bool]:
    """The results, and whether Ctrl-C ended them early."""
    results: list[Result] = []
    try:
        with ExitStack() as stack:
            runners = [
                stack.enter_context(plan.session.runner(reuse=False, live_output=True)) for plan in plans
            ]
            streams = [_results(plan, repeat, runner) for plan, runner in zip(plans, runners, strict=True)]
            # In turns, so that every kind of machine is at work.
            results.extend(filter(None, chain.from_iterable(zip_longest(*streams))))
            if len(plans) == len({result.repro.name for result in results}) == 1:
                _diagnose_first_failure(plans[0], runners[0], results)
    except KeyboardInterrupt:
        results += _cut_short(plans[0])
        if not results:
            raise
        return results, True
    return results, False


def _results(plan: _Plan, repeat: int, runner: Runner) -> Iterator[Result]:
    session, trials = plan
    outcomes = runner(structs.replace(trial, repetition=n) for trial in trials for n in range(repeat))

    def with_progress() -> Iterator[Outcome]:
        total = len(trials) * repeat
        for done in range(total):
            text = trials[done // repeat].repro.name
            session.progress(Activity(key=f"run on {session.machine}", text=text, done=done, total=total))
            yield next(outcomes)

    shown = with_progress()
    for trial in trials:
        yield _result(trial, tally(islice(shown, repeat)))


def _diagnose_first_failure(plan: _Plan, runner: Runner, results: list[Result]) -> None:
    session = plan.session
    for place, (trial, result) in enumerate(zip(plan.trials, results, strict=True)):
        if result.outcome.failed and not is_on_cpu(result.outcome):
            lab = Lab(runner, trial.build, trial.options, session.progress)
            history = history_of(session.journal, trial, result.outcome)
            results[place] = result._replace(diagnosis=diagnose(lab, trial.repro, result.outcome, history))
            return


def _cut_short(plan: _Plan) -> list[Result]:
    """A program that never ends has its findings only now."""
    session = plan.session
    return [
        _result(trial, outcome)
        for trial, outcome in session.cut_short
        if trial in plan.trials and (outcome.failed or len(session.cut_short) == 1)
    ]


def _result(trial: Trial, outcome: Outcome) -> Result:
    return Result(trial.repro, trial.build, structs.replace(outcome, events=(), files={}))


def _exit_status(outcomes: Sequence[Outcome], alarming: Sequence[Outcome]) -> int:
    if any(outcome.failed for outcome in alarming):
        return FAILED
    return ALL_SKIPPED if all(outcome.verdict == "skip" for outcome in outcomes) else 0
