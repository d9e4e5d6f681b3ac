"""Run each repro on each build and kind of machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, product, zip_longest

from msgspec import Struct, structs

from mpsrepro.common.errors import Interrupted
from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome, merge_runs
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.diagnosis.known_bugs import known_bugs, tried_known_bugs
from mpsrepro.diagnosis.pipeline import diagnose
from mpsrepro.diagnosis.result import Diagnosis, KnownBug
from mpsrepro.failure.failure import Failure
from mpsrepro.run.sharing import outcomes_of
from mpsrepro.session.session import Session


class ReproResult(Struct, frozen=True):
    """One repro on one build and kind of machine."""

    repro: Repro
    build: Build
    outcome: Outcome
    alike: int = 1
    """How many of the runs ended as `outcome` did. `outcome.failures` counts failures of any kind."""
    diagnosis: Diagnosis | None = None
    known: Sequence[KnownBug] = ()
    next_command: str | None = None
    """What to run next, after a failure or a skip."""
    other_command: str | None = None
    """One that allows less, where the next has no sandbox."""
    heal_command: str | None = None
    """For a failure that a patch may cure."""


def run(
    sessions: Sequence[Session], repros: Sequence[Repro], specs: Sequence[str], repeat: int
) -> list[ReproResult]:
    """The whole command, with a session for each kind of machine. Raises `Interrupted` with what it has."""
    plans = [_trials(session, repros, specs) for session in sessions]
    results: list[ReproResult] = []
    to_diagnose: tuple[int, ReproResult] | None = None
    try:
        streams = [_results(session, trials, repeat) for session, trials in zip(sessions, plans, strict=True)]
        # In turns, so that every kind of machine is at work.
        for result in filter(None, chain.from_iterable(zip_longest(*streams))):
            if len(sessions) == len(repros) == 1 and result.outcome.failed and not result.outcome.is_on_cpu:
                to_diagnose = to_diagnose or (len(results), result)
            results.append(structs.replace(result, outcome=result.outcome.without_saved_call()))
        if to_diagnose:
            place, result = to_diagnose
            results[place] = structs.replace(results[place], diagnosis=_diagnosis(sessions[0], result))
            known = tried_known_bugs(sessions[0].tester(result.build), result.repro, result.outcome)
            results[place] = structs.replace(results[place], known=known)
    except KeyboardInterrupt:
        # A program that never ends has its findings only now.
        cut_short = sessions[0].runner.stop()
        results += [
            ReproResult(trial.repro, trial.build, outcome.without_saved_call())
            for trial, outcome in cut_short
            if trial in plans[0] and (outcome.failed or len(cut_short) == 1)
        ]
        if not results:
            raise
        raise Interrupted(results) from None
    return results


def _trials(session: Session, repros: Sequence[Repro], specs: Sequence[str]) -> list[Trial]:
    builds = dict.fromkeys([session.build(spec) for spec in specs] or [session.build(None)])
    return [session.tester(build).trial(repro) for build, repro in product(builds, repros)]


def _results(session: Session, trials: Sequence[Trial], repeat: int) -> Iterator[ReproResult]:
    runs = (structs.replace(trial, repetition=n) for trial in trials for n in range(repeat))
    outcomes = session.run(runs) if repeat > 1 else outcomes_of(session, trials)

    def runs_of(place: int, kinds: Counter[tuple[str, str | None]]) -> Iterator[Outcome]:
        for done in range(place * repeat, (place + 1) * repeat):
            session.say(trials[place].repro.name, done, len(trials) * repeat)
            outcome = next(outcomes)
            kinds[outcome.verdict, outcome.signature] += 1
            yield outcome

    for place, trial in enumerate(trials):
        kinds: Counter[tuple[str, str | None]] = Counter()
        merged = merge_runs(runs_of(place, kinds))
        alike = kinds[merged.verdict, merged.signature]
        yield ReproResult(trial.repro, trial.build, merged, alike, known=known_bugs(merged))


def _diagnosis(session: Session, result: ReproResult) -> Diagnosis:
    failure = Failure(result.repro, structs.replace(result.outcome, failures=result.alike))
    # To trust another build's pass takes a dozen runs, and a wrong op is a bug without them.
    return diagnose(session.tester(result.build), failure, runs_other_builds=not failure.is_huge)[0]
