from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path

import click
from msgspec import structs

from mpsrepro.cli.main import INTERRUPTED
from mpsrepro.cli.options import target_options, trial_options
from mpsrepro.cli.output import check_writable, print_json
from mpsrepro.cli.session import Session
from mpsrepro.cli.show_results import Result, show_results
from mpsrepro.cli.targets import Targets
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.progress import Activity
from mpsrepro.data.trial import Trial
from mpsrepro.junit import junit_xml
from mpsrepro.trial.tally import tally

FAILED, ALL_SKIPPED = 1, 125
MOST_REPEATS = 1_000_000
_LONGEST_MINIMAL_REPRO = 40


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
@click.option("--leak", is_flag=True, help="Also look for memory that keeps growing.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write JUnit XML.")
@trial_options
def command(
    targets: Targets, session: Session, specs: tuple[str, ...], repeat: int, leak: bool, junit: Path | None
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
      mpsrepro run --trust -- whisper a.m4a --device mps
    """
    repros = targets.load()
    builds = dict.fromkeys(session.build(spec) for spec in specs or [None])
    options = structs.replace(session.options, leak=leak)
    if junit:
        check_writable(junit)
    trials = [Trial(repro=repro, build=build, options=options) for build, repro in product(builds, repros)]
    results: list[Result] = []
    try:
        results.extend(_run(session, trials, repeat))
        status = _exit_status([result.outcome for result in results])
    except KeyboardInterrupt:
        results += _cut_short(session)
        if not results:
            raise
        status = INTERRUPTED

    def next_command(result: Result) -> str:
        if not result.repro.is_program and result.repro.source.count("\n") <= _LONGEST_MINIMAL_REPRO:
            return targets.command_for(result.repro, "bisect", *session.flags)
        build = ["--torch", result.build.label] if specs else []
        return targets.command_for(result.repro, "reduce", *build, *session.flags)

    if junit:
        junit.write_bytes(junit_xml([result.outcome for result in results]))
    if session.as_json:
        print_json({"results": [result.outcome.to_json() for result in results]})
    else:
        show_results(results, next_command, shown_live=repros[0].is_program or options.watch == "only")
    return status


def _run(session: Session, trials: Sequence[Trial], repeat: int) -> Iterator[Result]:
    repeated = (structs.replace(trial, repetition=number) for trial in trials for number in range(repeat))
    with session.runner(reuse=False, live_output=True) as runner:
        outcomes = runner(repeated)

        def with_progress() -> Iterator[Outcome]:
            total = len(trials) * repeat
            for done in range(total):
                text = trials[done // repeat].repro.name
                session.progress(Activity(key="run", text=text, done=done, total=total))
                yield next(outcomes)

        shown = with_progress()
        for trial in trials:
            yield _result(trial, tally(islice(shown, repeat)))


def _cut_short(session: Session) -> list[Result]:
    """A program that never ends has its findings only now."""
    return [
        _result(trial, outcome)
        for trial, outcome in session.cut_short
        if trial.repetition == 0 and (outcome.failed or len(session.cut_short) == 1)
    ]


def _result(trial: Trial, outcome: Outcome) -> Result:
    return Result(trial.repro, trial.build, trial.build.label, structs.replace(outcome, events=(), files={}))


def _exit_status(outcomes: Sequence[Outcome]) -> int:
    if any(outcome.failed for outcome in outcomes):
        return FAILED
    return 0 if any(outcome.verdict == "pass" for outcome in outcomes) else ALL_SKIPPED
