"""Apply the passes until none of their edits still fails in the same way."""

from collections.abc import Iterator
from contextlib import suppress

import libcst as cst
from msgspec import structs

from mpsrepro.data.build import Build
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.reduce.result import LEAK_NOTE, NAME, BestSoFar, NotReduced, Reduction
from mpsrepro.reduce.source import text
from mpsrepro.reduce.source.edits import Edit, edited
from mpsrepro.reduce.source.oracle import SourceOracle
from mpsrepro.reduce.source.passes import PASSES, Pass
from mpsrepro.reduce.source.unrelated import delete_unrelated
from mpsrepro.session.session import Tester
from mpsrepro.trial.process.needs import needs_of

MOST_LINES = 5000

_CAUTIOUS = (
    "No run shows what is right here, so only lines that cannot bear on the failure were removed. "
    "--good BUILD, on which it passes, lets the rest be reduced."
)
_ONLY_WATCHED = "Only watching shows this failure: run the script with `mpsrepro run`, not with `python`."
_NOT_ALONE = "It still needs what the original had around it: its folder, its arguments or --device."


def reduce_source(tester: Tester, failure: Failure, good: Build | None, best: BestSoFar) -> Reduction:
    repro, outcome = failure.repro, failure.outcome
    if repro.source.count("\n") > MOST_LINES:
        raise NotReduced(f"no op can be lifted out, and the script has over {MOST_LINES:,} lines", outcome)
    try:
        cst.parse_module(repro.source)
    except (cst.ParserSyntaxError, RecursionError) as error:
        raise NotReduced(f"no op can be lifted out, and {repro.name} cannot be parsed", outcome) from error
    search = _SourceReducer(tester, SourceOracle(tester, failure, good), best)
    search.run()
    return search.finish()


class _SourceReducer:
    def __init__(self, tester: Tester, oracle: SourceOracle, best: BestSoFar) -> None:
        self._tester, self._repro, self._oracle, self._best = tester, oracle.failure.repro, oracle, best
        self._is_cautious = oracle.is_own_check and not oracle.references
        self._tried: set[str] = set()
        self._accept(self._repro.source, oracle.failure.outcome)

    def run(self) -> None:
        self._try(iter([text.without_comments(self._module).code]))
        passes = [self._delete_unrelated, *(() if self._is_cautious else PASSES)]
        while any([self._exhaust(each) for each in passes]):  # noqa: C419 - every pass has its turn
            pass

    def finish(self) -> Reduction:
        """The script by itself if it fails so, and else among what the original had."""
        repro, device = self._repro, self._tester.options.device
        self._tester.say("running the script afresh")
        header = repro.header
        source = text.presentable(
            self._source, repro.source, with_metadata=header.leak or bool(header.dependencies)
        )
        moved = text.moved_to(source, device) if device and device != "mps" else source
        alone = Repro(
            name=NAME, source=moved, files=repro.files, header=header, from_report=repro.from_report
        )
        if outcome := self._oracle.confirm(alone, None):
            return self._reduction(moved, outcome)
        if outcome := self._oracle.confirm(structs.replace(repro, source=source), device):
            return self._reduction(source, outcome, _NOT_ALONE)
        raise NotReduced(
            "the reduced script did not fail again: the failure is too rare to reduce", self._outcome
        )

    def _exhaust(self, reduction_pass: Pass) -> bool:
        """After an edit that holds, the pass goes on from about the same place."""
        before, start = self._source, 0
        while True:
            positions: dict[str, int] = {}
            if not self._try(self._candidates(list(reduction_pass(self._module)), start, positions)):
                return self._source != before
            start = positions[self._source]

    def _candidates(self, edits: list[Edit], start: int, positions: dict[str, int]) -> Iterator[str]:
        module, size = self._module, text.size(self._source, self._tree)
        for position in range(start, len(edits)):
            with suppress(cst.CSTValidationError, cst.CSTLogicError, TypeError):
                source = edited(module, edits[position]).code
                if source not in self._tried and source not in positions and self._is_promising(source, size):
                    positions[source] = position
                    yield source

    def _is_promising(self, source: str, size: tuple[int, ...]) -> bool:
        tree = text.parse(source)
        if tree is None or text.size(source, tree) >= size:
            return False
        return text.unbound_names(tree) <= self._unbound and self._oracle.could_hold(tree)

    def _try(self, sources: Iterator[str]) -> bool:
        asked: list[str] = []

        def remembered() -> Iterator[str]:
            for source in sources:
                asked.append(source)
                yield source

        found = self._oracle.first_failing(remembered())
        self._tried.update(asked[: asked.index(found[0])] if found else asked)
        if found:
            self._accept(*found)
        return found is not None

    def _accept(self, source: str, outcome: Outcome) -> None:
        tree = text.parse(source)
        if tree is None:
            raise NotReduced(f"{self._repro.name} is written for a newer Python than mpsrepro's", outcome)
        self._source, self._tree, self._outcome = source, tree, outcome
        self._module, self._unbound = cst.parse_module(source), text.unbound_names(tree)
        self._best.reduction = self._reduction(source, outcome)
        self._tester.say(f"cutting down the source: {len(source.splitlines()):,} lines")

    def _delete_unrelated(self, module: cst.Module) -> Iterator[Edit]:
        if self._outcome.line:
            yield from delete_unrelated(module, self._outcome.line)

    def _reduction(self, source: str, outcome: Outcome, *more: str) -> Reduction:
        notes = {
            _CAUTIOUS: self._is_cautious,
            _ONLY_WATCHED: outcome.found_by_watching,
            "It needs more than torch.": not needs_of(Repro(name=NAME, source=source)).self_contained,
            LEAK_NOTE: outcome.verdict == "leak",
            f"It failed in {outcome.failures} of {outcome.runs} runs.": outcome.failures < outcome.runs,
        }
        return Reduction(
            script=source,
            files=self._repro.files,
            outcome=structs.replace(outcome.without_saved_call(), repro=NAME),
            method="source",
            notes=(*(note for note, holds in notes.items() if holds), *more),
        )
