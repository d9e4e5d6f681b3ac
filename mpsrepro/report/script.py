"""The script that goes into the report: private things taken out, and then seen to fail just as it stands."""

import json
from typing import Literal

from msgspec import Struct, structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Header, Repro
from mpsrepro.failure.failure import Failure
from mpsrepro.failure.rate import VERY_SURE
from mpsrepro.opcall.writer import write_pasteable
from mpsrepro.reduce.op.lifting import Lifted, lift_op
from mpsrepro.reduce.result import Reduction
from mpsrepro.report.privacy import Redactor
from mpsrepro.session.session import Tester
from mpsrepro.targets.header import with_header
from mpsrepro.trial.process.variables import is_secret

NAME = "repro.py"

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
    """Makes each kind of script, and gives it only if it fails as the repro does."""

    def __init__(self, tester: Tester, failure: Failure, redactor: Redactor) -> None:
        self._tester, self._failure, self._repro, self._redactor = tester, failure, failure.repro, redactor

    def reduced(self, reduction: Reduction) -> ShownScript | None:
        if reduction.with_data_inside and (
            shown := self._alone(reduction.with_data_inside, "reduced", reduction)
        ):
            return shown
        return self._confirmed(reduction.script, reduction.files, "reduced", reduction)

    def original(self) -> ShownScript | None:
        """The repro itself, with an assertion added where only watching shows the failure."""
        repro, device = self._repro, self._tester.options.device
        source = repro.source
        if device and device != "mps" and source.strip():
            from mpsrepro.reduce.source.text import moved_to  # libcst is slow to import

            source = moved_to(source, device)
        lifted = (
            lift_op(self._tester, self._failure) if self._failure.needs_watching or repro.module else None
        )
        if lifted and (shown := self._with_check(source, lifted) or self.reduced(lifted.reduction)):
            return shown
        return None if repro.module else self._confirmed(source, repro.files, "original", None)

    def as_given(self) -> ShownScript | None:
        """A module, which is no script, or a script that needs the private things that it names."""
        repro, failure = self._repro, self._failure
        outcome = failure.outcome if repro.module else clearest_failure(self._tester, repro, failure)
        redacted = structs.replace(repro, source=self._private(repro.source))
        return (
            ShownScript(repro=redacted, outcome=outcome, kind="as-given", stands_alone=False)
            if outcome
            else None
        )

    def _with_check(self, source: str, lifted: Lifted) -> ShownScript | None:
        check = write_pasteable(lifted.script) if lifted.script and not self._repro.module else None
        if check is None:
            return None
        remark = f"# The call at line {self._failure.outcome.line} again, with its result checked:"
        missing = [line for line in check.preamble if line not in source.split("\n")]
        whole = "\n".join([source.rstrip(), "", remark, *missing, check.body])
        shown = self._alone(whole, "with-check", lifted.reduction)
        if shown is None or shown.outcome.found_by_watching:
            return None
        # The values that the report quotes must be those of the assertion, and not the original's.
        return structs.replace(
            shown, outcome=structs.replace(shown.outcome, findings=lifted.reduction.outcome.findings)
        )

    def _confirmed(
        self, source: str, files: dict[str, bytes], kind: Kind, reduction: Reduction | None
    ) -> ShownScript | None:
        """The script by itself if it fails so, and else where the original stood."""
        if not files and (shown := self._alone(source, kind, reduction)):
            return shown
        repro = structs.replace(
            self._repro, source=self._pasted(source), files=files, module=None, is_program=False
        )
        outcome = clearest_failure(self._tester, repro, self._failure)
        return (
            ShownScript(repro=repro, outcome=outcome, kind=kind, stands_alone=False, reduction=reduction)
            if outcome
            else None
        )

    def _alone(self, source: str, kind: Kind, reduction: Reduction | None) -> ShownScript | None:
        """The script with nothing around it, or else with the repro's variables and arguments written in."""
        self._tester.say("running the script as it will be pasted")
        text, setting = self._pasted(source), self._setting()
        header = structs.replace(self._repro.header, leak=self._failure.outcome.verdict == "leak")
        for version in [text, f"{self._private(setting)}\n{text}"] if setting else [text]:
            repro = Repro(name=NAME, source=version, header=header, from_report=self._repro.from_report)
            if outcome := clearest_failure(
                self._tester.with_options(device=None, env={}), repro, self._failure
            ):
                return ShownScript(
                    repro=repro, outcome=outcome, kind=kind, stands_alone=True, reduction=reduction
                )
        return None

    def _pasted(self, source: str) -> str:
        if self._failure.outcome.verdict == "leak":
            source = with_header(source, Header(leak=True, dependencies=self._repro.header.dependencies))
        return self._private(source)

    def _private(self, source: str) -> str:
        return self._redactor.script(source).strip("\n") + "\n"

    def _setting(self) -> str:
        variables = {
            name: value for name, value in self._tester.options.env.items() if not is_secret(name, value)
        }
        lines = [f"os.environ[{json.dumps(name)}] = {value!r}" for name, value in variables.items()]
        lines += [f"sys.argv[1:] = {list(self._repro.args)!r}"] if self._repro.args else []
        modules = [name for name in ("os", "sys") if any(line.startswith(name) for line in lines)]
        return "\n".join([*(f"import {name}" for name in modules), "", *lines]) if lines else ""


def clearest_failure(tester: Tester, script: Repro, failure: Failure) -> Outcome | None:
    """A run that fails as `failure` does. If it is flaky, one that does so untouched and names the op."""
    rate = failure.rate.twice if failure.outcome.op else failure.rate  # untouched, and then watched
    found = None
    for run in range(rate.runs_to_show(VERY_SURE)):
        outcome = tester.with_options(watch="second").run(script, run)
        if failure.judge_other(outcome) == "shown":
            if failure.is_as_clear(outcome) and not outcome.found_by_watching:
                return outcome
            found = min(found or outcome, outcome, key=lambda each: each.found_by_watching)
    return found
