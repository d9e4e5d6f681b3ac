"""`sweep`: its function, its result, and the files that it writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, Unpack

from msgspec import structs

from mpsrepro.api.invocation import Invocation, check_writable, saving, write_with_data
from mpsrepro.api.options import ClusterOptions, Several, Text, above_zero, checked, path, several, text
from mpsrepro.api.results import ALL_SKIPPED, FAILED, document
from mpsrepro.common.errors import InputError, Interrupted
from mpsrepro.common.text import counted, first_few
from mpsrepro.probe.protocol.device_names import kind_of
from mpsrepro.probe.protocol.tasks import ListOps
from mpsrepro.session.session import Tester, Untestable
from mpsrepro.sweep.result import Bug, Sweep

_MOST_NAMED = 12
_OF_A_MODULE = re.compile(r"^(import|from|class) ", re.MULTILINE)
"""What PyTorch's `test_mps.py` has, and an earlier sweep's methods for it do not."""


@dataclass(frozen=True)
class SweepResult:
    sweep: Sweep
    files: Sequence[Path | None]
    """For each bug, the script that was written, if any."""
    tests: Sequence[str | None] = ()
    """With `tests=`, for each bug a method for PyTorch's `test_mps.py` that was seen to fail, if any."""
    markdown: str = ""
    """All of it as a review comment."""

    @property
    def exit_status(self) -> int:
        sweep = self.sweep
        if any(bug.change != "fixed" for bug in sweep.bugs) or (sweep.origin and sweep.origin.failed):
            return FAILED
        return 0 if sweep.passed or sweep.origin or sweep.bugs else ALL_SKIPPED

    def to_json(self) -> dict[str, Any]:
        sweep = self.sweep
        remarks = {
            kind: [remark for remark in sweep.remarks if remark.kind == kind]
            for kind in ("unsupported", "unconfirmed", "untested")
        }
        fields = {
            "cases": sweep.cases,
            "findings": [_finding(*each) for each in zip_longest(sweep.bugs, self.files, self.tests)],
            "device": sweep.device,
            "build": sweep.build,
            "against": sweep.against,
            "origin": sweep.origin and sweep.origin.to_json(),
            "ops": sweep.ops,
            "passed": sweep.passed,
            "not_compared": sweep.not_compared,
            **remarks,
            "notes": sweep.notes,
            "not_covered": sweep.not_covered,
            "markdown": self.markdown,
        }
        return document(fields)


def _finding(bug: Bug, file: Path | None, test: str | None) -> dict[str, Any]:
    return {
        "ops": bug.ops,
        "summary": bug.summary,
        "script": bug.reduction and (bug.reduction.script if file else bug.reduction.for_pasting),
        "outcome": bug.outcome.to_json(),
        "cases": bug.cases,
        "conditions": bug.reduction.conditions if bug.reduction else (),
        "grid": bug.grid,
        "file": file and str(file),
        "change": bug.change,
        "test": test,
    }


def sweep(
    target: Several | None = None,
    *,
    torch: Text | None = None,
    op: Several | None = None,
    all: bool = False,
    changed: str | None = None,
    against: Text | None = None,
    quick: bool = False,
    budget: float | None = None,
    output: Text | None = None,
    tests: Text | None = None,
    fresh: bool = False,
    **options: Unpack[ClusterOptions],
) -> SweepResult:
    """Try ops in many dtypes, layouts, sizes, values and arguments, and group the failures by cause.

    Ctrl-C raises `Interrupted`, with what was seen so far.
    """
    from mpsrepro.report.regression import reduction_as_test
    from mpsrepro.sweep.pipeline import SweepRequest, sweep

    call = Invocation(target, options, ClusterOptions)
    names, revisions = checked("op", op, several) or (), checked("changed", changed, text)
    if [call.targets.given, bool(names), bool(all), revisions is not None].count(True) != 1:
        raise InputError("sweep needs exactly one of: a TARGET, --op NAME, --all, --changed REV..REV")
    other, seconds = checked("against", against, text), checked("budget", budget, above_zero)
    repros = call.targets.load() if call.targets.given else []
    folder, test_file = checked("output", output, path), call.output_file(tests, "tests")
    if folder:
        check_writable(folder / "script.py")
    if test_file and test_file.is_file() and _OF_A_MODULE.search(test_file.read_text("utf-8-sig", "replace")):
        raise InputError(f"--tests would replace the module {test_file} with bare methods: name a new file")
    with call.session(reuse=not fresh) as session:
        tester = session.tester(session.build(checked("torch", torch, text)))
        request = SweepRequest(
            repros=repros, against=session.build(other) if other else None, budget=seconds, quick=quick
        )
        picked, notes = (names, []) if revisions is None else _changed_ops(tester, revisions)
        found = Sweep()
        methods: list[str | None] = []
        try:
            if picked is not None:
                found = sweep(session, tester.build, replace(request, names=picked))
            for bug in found.bugs if test_file else ():
                failing = tester.on(request.against) if request.against and bug.change == "fixed" else tester
                methods.append(reduction_as_test(failing, bug.reduction))
        except KeyboardInterrupt as stop:
            found = stop.result if isinstance(stop, Interrupted) else found
            if not found.cases:
                raise
            raise Interrupted(_result(found, notes, methods)) from None
    result = _result(found, notes, methods)
    with saving(folder or test_file, result):
        if test_file:
            test_file.write_bytes("\n".join(filter(None, methods)).encode())
        return replace(result, files=[_write_bug(bug, folder) if folder else None for bug in found.bugs])


def _result(found: Sweep, notes: Sequence[str], methods: Sequence[str | None]) -> SweepResult:
    from mpsrepro.report.text.sweep import review_comment

    found, nothing = structs.replace(found, notes=[*notes, *found.notes]), [None] * len(found.bugs)
    tests = [*methods, *nothing[len(methods) :]]
    return SweepResult(found, nothing, tests, review_comment(found, tests))


def _changed_ops(tester: Tester, revisions: str) -> tuple[Sequence[str] | None, list[str]]:
    """The names to sweep, with a note that says why. No names are every op, and None is nothing."""
    from mpsrepro.bisect.commits.suspects.affected import affected_in, read_range
    from mpsrepro.builds.source.repository import Repository

    repository = Repository(tester.options.sources, tester.session.progress)
    ends, device = read_range(repository, revisions), kind_of(tester.options.device or "mps")
    try:
        known = tester.ask(ListOps(None))[0].ops
    except Untestable as error:
        return None, [f"Nothing was swept: {error}"]
    ops, general = affected_in(repository, *ends, known, device)
    if general:
        return (), [f"{revisions} changes {first_few(general, _MOST_NAMED)}, which can affect every op."]
    if not ops:
        return None, [f"{revisions} changes no code of an op on {device}, so nothing was swept."]
    return ops, [f"{revisions} can affect {counted(len(ops), 'op')}: {first_few(ops, _MOST_NAMED)}."]


def _write_bug(bug: Bug, folder: Path) -> Path | None:
    """Write a bug's script under a name that no other script has."""
    if bug.reduction is None:
        return None
    script, stem = bug.reduction.script, f"{bug.ops[0].strip('_')}_{bug.outcome.verdict}"
    files = (folder / (f"{stem}_{number}.py" if number > 1 else f"{stem}.py") for number in count(1))
    file = next(
        each
        for each in files
        if not each.exists() or (each.is_file() and each.read_bytes() == script.encode())
    )
    write_with_data(file, script, bug.reduction.files)
    return file
