"""Ask the build for samples of its ops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct, structs
from packaging.version import Version

from mpsrepro.common.errors import InputError
from mpsrepro.common.text import listed
from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Trial
from mpsrepro.reduce.lab import Lab
from mpsrepro.sweep.result import Remark
from mpsrepro.trial.verdict.watch_log import sent

Sample = dict[str, Any]
"""In the format of `probe/sweeping/samples.py`."""

CASES = Repro(name="sweep")
NO_LIMIT = 24 * 3600.0
"""For trials whose steps are limited one by one, or are not the device's."""

_SHARES = 2
_NO_SAMPLE = "no sample computes on small, dense tensors below double precision"
_FIRST_WITH_NUMPY_2 = Version("2.3.0.dev0")


class CannotSweep(Exception):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


class Depth(Struct, frozen=True, kw_only=True):
    read: int
    """How many of an OpInfo entry's samples are looked at."""
    kept: int
    """How many are kept for an op."""


BROAD, DEEP = Depth(read=16, kept=4), Depth(read=200, kept=16)


@dataclass
class Samples:
    build: BuildInfo = field(default_factory=BuildInfo)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    """By aten op, best first."""
    dtypes: list[str] = field(default_factory=list)
    """Those that the device has."""
    remarks: list[Remark] = field(default_factory=list)


class _Samples(Struct):
    op: str
    is_own: bool
    samples: list[Sample]


class _Named(Struct):
    name: str
    close: list[str] = []


class _Entry(Struct):
    entry: str
    index: int = 0
    gave_any: bool = False


class _Dtypes(Struct):
    names: list[str]


def all_samples(lab: Lab) -> Samples:
    return _library(_outcomes(lab, [], BROAD, _SHARES), BROAD)


def named_samples(lab: Lab, names: Sequence[str]) -> Samples:
    """A name is OpInfo's or aten's. An aten op with no entry is looked for in what the entries reach."""
    outcomes = list(_outcomes(lab, list(dict.fromkeys(map(_plain_name, names))), DEEP, 1))
    for unknown in sent(outcomes[0], "no-such-op", _Named):
        hint = f"; did you mean {listed(unknown.close, 'or')}?" if unknown.close else ""
        raise InputError(f"torch {outcomes[0].build.version} has no op called {unknown.name!r}{hint}")
    found_samples = _library(iter(outcomes), DEEP)
    if without_entry := [named.name for named in sent(outcomes[0], "no-entry", _Named)]:
        reached = all_samples(lab).samples
        for name in without_entry:
            ops = [op for op in (name, name.rstrip("_"), name.partition("_backward")[0]) if op in reached]
            found_samples.samples |= {op: reached[op] for op in ops[:1]}
            if not ops:
                found_samples.remarks.append(
                    Remark(kind="untested", op=name, reason="no OpInfo sample reaches it")
                )
    return found_samples


def _plain_name(name: str) -> str:
    name = name.replace("::", ".").removeprefix("torch.").removeprefix("ops.")
    return name.split(".")[1] if name.startswith("aten.") else name


def _library(outcomes: Iterator[Outcome], depth: Depth) -> Samples:
    found_samples = Samples()
    offers: defaultdict[str, list[_Samples]] = defaultdict(list)
    gave_any: defaultdict[str, bool] = defaultdict(bool)
    for outcome in outcomes:
        found_samples.build, found_samples.dtypes = (
            outcome.build,
            next(sent(outcome, "dtypes", _Dtypes)).names,
        )
        for offer in sent(outcome, "samples", _Samples):
            # The entries that are about an op know its domain best.
            offers[offer.op] = sorted([*offers[offer.op], offer], key=lambda o: not o.is_own)[: depth.kept]
        for entry in sent(outcome, "sampled", _Entry):
            gave_any[entry.entry] |= entry.gave_any
        for entry in sent(outcome, "sampling", _Entry):
            found_samples.remarks.append(
                Remark(kind="untested", op=entry.entry, reason="a sample crashes the CPU")
            )
    barren = sorted(entry for entry, gave in gave_any.items() if not gave)
    found_samples.remarks += [Remark(kind="untested", op=entry, reason=_NO_SAMPLE) for entry in barren]
    for op, offered in sorted(offers.items()):
        best = [offer.samples for offer in offered if offer.is_own == offered[0].is_own]
        in_turns = [samples[turn] for turn in range(depth.kept) for samples in best if turn < len(samples)]
        found_samples.samples[op] = in_turns[: depth.kept]
    return found_samples


def _outcomes(lab: Lab, names: list[str], depth: Depth, shares: int) -> Iterator[Outcome]:
    """A process that dies in one entry is followed by one that goes on after it."""
    lab.say("reading OpInfo's samples")
    payload = {"names": names, "after": -1, **structs.asdict(depth)}
    trial = structs.replace(lab.trial(CASES, timeout=NO_LIMIT), kind="samples")
    waiting = [structs.replace(trial, payload=payload | {"share": [n, shares]}) for n in range(shares)]
    while waiting:
        trials, waiting = waiting, []
        for trial, outcome in zip(trials, lab.run_all(trials), strict=True):
            fatal = next(sent(outcome, "sampling", _Entry), None)
            if outcome.verdict == "pass" or (fatal and outcome.failed):
                yield outcome
                if fatal:
                    waiting.append(structs.replace(trial, payload=trial.payload | {"after": fatal.index}))
            else:
                waiting.append(_with_numpy(trial, outcome))


def _with_numpy(trial: Trial, outcome: Outcome) -> Trial:
    """OpInfo needs it, and torch does not."""
    numpy = "numpy" if Version(outcome.build.version or "9") >= _FIRST_WITH_NUMPY_2 else "numpy<2"
    is_missing = outcome.family == "missing-module" and "numpy" in (outcome.message or "")
    if not is_missing or numpy in trial.options.requirements:
        raise CannotSweep(outcome)
    options = structs.replace(trial.options, requirements=(*trial.options.requirements, numpy))
    return structs.replace(trial, options=options)
