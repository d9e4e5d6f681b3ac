"""The script that goes into the report: private things taken out, and then seen to fail just as it stands."""

import base64
import json
import re
import zlib
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Header, Repro
from mpsrepro.failure.same import same_failure
from mpsrepro.opcall.reader import FailingCall
from mpsrepro.probe.devices import kind_of
from mpsrepro.reduce.lab import Lab
from mpsrepro.reduce.op.lifting import lift_call
from mpsrepro.reduce.result import Reduction
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.rate import is_flaky, runs_to_see
from mpsrepro.targets.header import with_header
from mpsrepro.trial.process.variables import is_secret
from mpsrepro.trial.verdict.watched import found_by_watching

NAME = "repro.py"
_MOST_PACKED_BYTES = 30_000
_UNPACKER = """import base64, tempfile, zlib


def unpacked(text):
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(zlib.decompress(base64.b64decode(text)))
    return file.name


"""

Kind = Literal["reduced", "original", "with-check", "as-given"]


class ShownScript(Struct, frozen=True, kw_only=True):
    repro: Repro
    outcome: Outcome
    """Of this very script."""
    kind: Kind
    stands_alone: bool
    """It needs nothing of what the original had around it."""
    reduction: Reduction | None = None
    """What was lifted out or cut down, if anything."""


class ScriptChecker:
    def __init__(self, lab: Lab, repro: Repro, failure: Outcome, redactor: Redactor) -> None:
        self._lab, self._repro, self._failure, self._redactor = lab, repro, failure, redactor

    def reduced(self, reduction: Reduction) -> ShownScript | None:
        return self._confirmed(reduction.script, "reduced", reduction)

    def original(self) -> ShownScript | None:
        """With an assertion added, where only watching shows the failure."""
        source = self._repro.source
        if self._lab.options.device not in (None, "mps") and source.strip():
            from mpsrepro.reduce.source.text import moved_to  # libcst is slow to import

            source = moved_to(source, self._lab.options.device or "")
        evidence = FailingCall.of(self._failure)
        if evidence and (found_by_watching(self._failure) or self._repro.module):
            lifted = lift_call(self._lab, evidence, self._failure)
            if lifted and (shown := self._with_check(source, lifted)):
                return shown
        return None if self._repro.module else self._confirmed(source, "original", None)

    def as_given(self) -> ShownScript | None:
        """For a module, which is no script, or a script that needs the private things that it names."""
        repro = self._repro
        outcome = self._failure if repro.module else clearest_failure(self._lab, repro, self._failure)
        shown = structs.replace(repro, source=self._private(repro.source))
        return (
            ShownScript(repro=shown, outcome=outcome, kind="as-given", stands_alone=False)
            if outcome
            else None
        )

    def _with_check(self, source: str, lifted: Reduction) -> ShownScript | None:
        if not self._repro.module:
            remark = f"# The call at line {self._failure.line} again, with its result checked:"
            check = lifted.script.removeprefix("import torch\n\n" if "import torch\n" in source else "")
            shown = self._confirmed(f"{source.rstrip()}\n\n{remark}\n{check}", "with-check", lifted)
            if shown and shown.stands_alone and not found_by_watching(shown.outcome):
                # The values that the report quotes must be those of the assertion, and not the original's.
                outcome = structs.replace(shown.outcome, findings=lifted.outcome.findings)
                return structs.replace(shown, outcome=outcome)
        return self.reduced(lifted)

    def _private(self, source: str) -> str:
        return self._redactor.script(source).strip("\n") + "\n"

    def _confirmed(self, source: str, kind: Kind, reduction: Reduction | None) -> ShownScript | None:
        self._lab.say("running the script as it will be pasted")
        for repro, stands_alone in self._versions(
            source, reduction.files if reduction else self._repro.files
        ):
            changes: dict[str, object] = {"device": None, "env": {}} if stands_alone else {}
            if outcome := clearest_failure(self._lab, repro, self._failure, **changes):
                return ShownScript(
                    repro=repro, outcome=outcome, kind=kind, stands_alone=stands_alone, reduction=reduction
                )
        return None

    def _versions(self, source: str, files: dict[str, bytes]) -> Iterator[tuple[Repro, bool]]:
        """By itself; with the variables and arguments that it was given; and where the original stood."""
        header = structs.replace(self._repro.header, leak=self._failure.verdict == "leak")
        if header.leak:
            source = with_header(source, Header(leak=True, dependencies=header.dependencies))
        text = self._private(source)
        alone = Repro(name=NAME, header=header, from_report=self._repro.from_report)
        if packed := _with_files_inside(text, files):
            yield structs.replace(alone, source=packed), True
            if setting := self._setting():
                yield structs.replace(alone, source=f"{self._private(setting)}\n{packed}"), True
        yield structs.replace(self._repro, source=text, files=files, module=None, is_program=False), False

    def _setting(self) -> str:
        variables = {
            name: value for name, value in self._lab.options.env.items() if not is_secret(name, value)
        }
        lines = [f"os.environ[{json.dumps(name)}] = {value!r}" for name, value in variables.items()]
        lines += [f"sys.argv[1:] = {list(self._repro.args)!r}"] if self._repro.args else []
        modules = [name for name in ("os", "sys") if any(line.startswith(name) for line in lines)]
        return "\n".join([*(f"import {name}" for name in modules), "", *lines]) if lines else ""


def clearest_failure(lab: Lab, script: Repro, failure: Outcome, **changes: object) -> Outcome | None:
    """A run that fails as `failure` does. If it is flaky, one that does so untouched and names the op."""
    found = None
    for run in range(runs_to_see(failure, in_a_row=2 if failure.op else 1)):
        outcome = lab.run(lab.trial(script, run, watch="second", **changes))
        if _is_alike(failure, outcome):
            if not found_by_watching(outcome) and (outcome.op or not failure.op):
                return outcome
            found = min(found or outcome, outcome, key=found_by_watching)
    return found


def _is_alike(failure: Outcome, outcome: Outcome) -> bool:
    """An added assertion words a wrong result anew, and a flaky op is not named in every run."""
    if kind_of(outcome.device or "") != kind_of(failure.device or ""):
        return False
    is_unnamed = failure.verdict == outcome.verdict == "mismatch" and failure.op and not outcome.op
    return same_failure(failure, outcome, same_source=False) or bool(is_unnamed and is_flaky(failure))


def _with_files_inside(source: str, files: dict[str, bytes]) -> str | None:
    """A pasted script has no files beside it. None if they are too large."""
    packed = {name: base64.b64encode(zlib.compress(data, 9)).decode() for name, data in files.items()}
    if sum(map(len, packed.values())) > _MOST_PACKED_BYTES:
        return None
    for name, text in packed.items():
        source = source.replace(f'str(Path(__file__).with_name("{name}"))', f'unpacked("{text}")')
    return _UNPACKER + re.sub(r"\Afrom pathlib import Path\n\n", "", source) if files else source
