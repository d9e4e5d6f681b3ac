"""Judge a watched call once it has run, and tell the record."""

from __future__ import annotations

import contextlib
from typing import Any

from ..compare import check
from ..compare.call import Call
from ..compare.memory import Inputs, weight, with_spare_targets
from ..compare.reference import is_random, results_of
from ..compare.results import Judgement
from ..compare.tolerance import Override, is_inexact
from ..protocol.events import Site
from .background import Background
from .finiteness import FinitenessCheck
from .in_model import ModelPlaces
from .record import Record
from .saving import Held, held_by

_SAMPLE_BYTES = 8 << 20


class Judging:
    def __init__(self, record: Record, model: ModelPlaces, override: Override, device: str) -> None:
        self._record, self._model, self._override, self._device = record, model, override, device
        self.finiteness = FinitenessCheck()
        self.background = Background()

    def is_under_test(self, call: Call) -> bool:
        """Beside an accelerator the CPU's ops are compared too, but say nothing of the accelerator."""
        return bool(call.backend != "cpu" or self._device == "cpu")

    def error(self, call: Call, ran: check.Ran, inputs: Inputs | check.Sample | str | None = None) -> None:
        """`inputs` is what was read before the call ran, if anything."""
        assert ran.error is not None
        self._record.comparing()
        self._record.locate(self._model.place_of(call))
        if isinstance(inputs, Inputs):
            self._record.save_late(held_by(inputs))
        elif not isinstance(inputs, str):
            inputs = self._read_late(call)
        if found := check.judge(call, inputs, ran, self._override).finding:
            self._record.found(found)
        self._record.raised(ran.error)

    def now(self, call: Call, inputs: Inputs | str, ran: check.Ran, is_thorough: bool = False) -> None:
        judged = check.judge(call, inputs, ran, self._override, is_thorough)
        if not judged.is_finite and not call.schema.is_view:
            self.finiteness.is_finite(_results(call, ran))  # it must know of each NaN on the device
        self._tell_record(str(call.op), judged, self.is_under_test(call))

    def apart(self, call: Call, inputs: Inputs | check.Sample, ran: check.Ran, *, is_later: bool) -> None:
        """Read the results now, and compare them now or on another thread."""
        held: Held = ()
        if isinstance(inputs, Inputs):
            held = held_by(inputs)
            self.finiteness.is_finite(_results(call, ran))
        rest = check.read_results(call, inputs, ran.returned, self._override)
        op, is_under_test, site = str(call.op), self.is_under_test(call), self._record.site
        in_part = isinstance(inputs, check.Sample)

        def finish() -> None:
            judged = rest if isinstance(rest, Judgement) else rest()
            self._tell_record(op, judged, is_under_test, in_part, site, held)

        if is_later:
            self.background.add(finish, _SAMPLE_BYTES if in_part else weight(call.tensors))
        else:
            finish()

    def if_non_finite(self, call: Call, ran: check.Ran, was_finite: bool) -> None:
        """Compare a call after all, if it makes NaN or infinity from finite inputs."""
        if self.finiteness.is_finite(_results(call, ran)) or not was_finite:
            return
        written = set(map(id, call.written))
        if not self.finiteness.is_finite([value for value in call.read if id(value) not in written]):
            return
        self._record.locate(self._model.place_of(call))
        if not written:
            self.now(call, self._read_late(call), ran)
            return
        self._record.made_non_finite(cpu_does_too=None)
        if check.has_reference(call) and not is_random(call):
            with contextlib.suppress(RuntimeError):
                self._try_on_finite_targets(call)

    def _try_on_finite_targets(self, call: Call) -> None:
        """The op has overwritten its input, and soon every later call will be given NaN."""
        spare = with_spare_targets(call)
        for tensor in filter(is_inexact, spare.written):
            tensor.nan_to_num_(1, 1, -1)
        inputs = self._read_late(spare)
        if found := check.judge(spare, inputs, check.run_on_device(spare), self._override).finding:
            self._record.found(found)

    def _read_late(self, call: Call) -> Inputs | str:
        inputs = check.read_inputs(call)
        if isinstance(inputs, Inputs):
            self._record.save_late(held_by(inputs))
        return inputs

    def _tell_record(
        self,
        op: str,
        judged: Judgement,
        is_under_test: bool,
        in_part: bool = False,
        site: Site | None = None,
        held: Held = (),
    ) -> None:
        """About the present call, or the one at `site`."""
        if judged.finding is not None:
            self._record.found(judged.finding, site, held)
        if judged.makes_non_finite:
            self._record.made_non_finite(judged.cpu_does_too, site)
        if judged.excuse is not None and judged.finding is None:
            self._record.excused(judged.excuse, site)
        if judged.not_compared is None:
            self._record.compared(is_under_test, in_part=in_part)
        else:
            self._record.not_compared(op, judged.not_compared)


def _results(call: Call, ran: check.Ran) -> list[Any]:
    """Without the scratch, which may well hold infinities."""
    return results_of(call, ran.returned) if call.schema.returns > 1 else call.results(ran.returned)
