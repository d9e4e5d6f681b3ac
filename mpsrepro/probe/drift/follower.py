"""What happens around each op while a program is followed. The watcher still checks each op by itself."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from typing import Any, Iterator

import torch

from ..calls import constant_name, is_plain, storage_key, tensors_in
from ..compare import check
from ..compare.call import Call
from ..compare.results import NotCompared
from ..context import Context
from ..protocol.drift import FollowInFloat32
from ..protocol.events import Place
from ..watch.in_model import callers, current_node
from ..watch.module_names import Named
from ..watch.watcher import Watcher
from . import replay
from .deviation import Deviation
from .observations import Observations
from .reference_values import HALVES, NoRoom, ReferenceValues, can_follow
from .step import Result, Step, gap_now


class _Running(threading.local):
    def __init__(self) -> None:
        self.modules: list[Named] = []
        """Those that are being called, outermost first."""
        self.calls: collections.Counter[str] = collections.Counter()
        """How often each has been called within the outermost one's call."""
        self.last: Deviation | None = None
        """Of the latest result within that call."""


class Follower(Watcher):
    """A watcher that also runs each op on the reference's own values, and compares the two."""

    skips_routine = False

    def __init__(self, context: Context, task: FollowInFloat32) -> None:
        self.task = task
        super().__init__(context)

    def start_afresh(self) -> None:
        super().start_afresh()
        self.references = ReferenceValues(self.task.room)
        self.observed = Observations(self._context.channel, self.model.names)
        self.running = _Running()
        self._has_gone_backward = self._scales_loss = False
        self._last: tuple[Deviation, int | None] | None = None

    def run(self, call: Call) -> Any:
        node = current_node()
        if node is not None:
            self._notice_backward(call, node)
        is_followed = check.has_values(call) and not call.schema.is_view and not self.printing.active
        if not is_followed or call.backend == "meta" or call.schema.namespace == "profiler":
            return super().run(call)
        # A library's op may wait for another thread.
        with self.lock if check.has_reference(call) else contextlib.nullcontext():
            before: dict[int, torch.Tensor] = {}
            with self.own_work(call, call.written):
                if not self.observed.models and node is None and _uses_weights(call):
                    self.begin_pass()
                if self._is_involved(call, []) and not replay.is_draw(call):
                    read = {id(each) for each in call.read}
                    before = {id(t): self.references.read(t).clone() for t in call.written if id(t) in read}
            returned = super().run(call)
            results = call.results(returned)
            with self.own_work(call, tensors_in(results)):
                self._follow(call, returned, results, before)
        return returned

    def begin_pass(self) -> None:
        """After a backward pass, restart from the program's values: sound runs part ways over many steps."""
        if self._has_gone_backward:
            self._has_gone_backward = False
            self.references.clear()

    def judge(self, tensor: Any, seen_in: str, model: str | None = None) -> None:
        """Judge an output: a tensor that the program shows, or gets from a model."""
        deviation = self.references.deviation(tensor)
        if deviation is None or not tensor.numel():
            return
        if deviation.origin:  # the part that was off may lie outside this view, or have been overwritten
            gap = gap_now(self.references, tensor, deviation)
            if gap.is_finite:
                error = gap.error if deviation.state == "broken" else min(gap.error, deviation.gap.error)
                state: Any = "finite" if deviation.state == "finite" else "masked"
                deviation = deviation._replace(gap=gap._replace(error=error), state=state)
        self.observed.judge(deviation, seen_in, self.places.here()["line"], model)

    def finish(self) -> None:
        if self._last is not None:  # a program on the CPU can show its last result without any op
            self.observed.judge(self._last[0], "value", self._last[1])
        self.observed.judge_gradients()
        self.observed.send()

    @contextlib.contextmanager
    def own_work(self, what: Any, results: list[torch.Tensor]) -> Iterator[None]:
        """Guard the reference's work. If it fails, the program goes on, and the reference takes `results`."""
        with self.lock:
            self.record.comparing()
            try:
                yield
            except (NoRoom, MemoryError):
                self.observed.send(lacks_room=True)
                os._exit(1)
            except Exception as error:
                name = str(what.op if isinstance(what, Call) else what)
                self.observed.not_followed[name] = f"could not be followed ({type(error).__name__})"
                for tensor in results:
                    with contextlib.suppress(Exception):
                        self.references.forget(tensor)
            finally:
                self.record.back_in_program()

    def _notice_backward(self, call: Call, node: Any) -> None:
        self._has_gone_backward = True
        if call.tensors and not self._scales_loss and node.name().endswith("::AccumulateGrad"):
            deviation = self.references.deviation(call.tensors[-1])
            if deviation is not None:
                self.observed.gradient(id(node.variable), deviation)

    def _is_involved(self, call: Call, results: list[torch.Tensor]) -> bool:
        """Whether a call needs a reference. In float32 on the CPU, a program is its own."""
        if call.backend != "cpu":
            return True
        return any(t.dtype in HALVES or self.references.deviation(t) for t in (*call.tensors, *results))

    def _follow(self, call: Call, returned: Any, results: list[Any], before: dict[int, torch.Tensor]) -> None:
        """Run the call in the reference, and store what it gives. `before` has inputs that it overwrote."""
        is_scaler = call.schema.name.startswith("_amp_")
        if is_scaler:  # a `GradScaler` overflows on purpose, and skips that step
            self._scales_loss = True
            self.observed.forget_gradients()
        made = _made_by(call, results)
        if not self._is_involved(call, list(made.values())):
            return
        are_plain = all(map(is_plain, call.tensors))
        if not are_plain:
            self.observed.not_followed[str(call.op)] = "takes a sparse, nested or wrapped tensor"
        if is_scaler or replay.is_draw(call) or not are_plain:
            self._judge_what_is_read(call, has_values=False)
            for tensor in made.values():
                self.references.forget(tensor)
            return
        followed = {index: tensor for index, tensor in made.items() if can_follow(tensor)}
        self._judge_what_is_read(call, has_values=bool(followed))
        for index in made.keys() - followed.keys():
            self.references.forget(made[index])
        if not followed:
            return
        host = replay.in_reference(call, {id(t): self._twin(t, before) for t in call.tensors})
        try:
            expected, is_known = replay.replay(call, host, results), True
        except NotCompared as reason:
            self.observed.not_followed[str(call.op)] = str(reason)
            expected, is_known = [None] * len(results), False
        self.observed.ops += 1
        step = Step(call, host, self.references, self.running.modules, is_known, self._locate)
        done = [step.compare(index, tensor, expected[index]) for index, tensor in followed.items()]
        for tensor, result in zip(followed.values(), done):
            self.references.write(tensor, result.values, result.deviation)
            self._note_result(call, tensor, result)
        if step.began_drift and not call.written:
            self._check_alone(call, returned)

    def _twin(self, tensor: torch.Tensor, before: dict[int, torch.Tensor]) -> torch.Tensor:
        return before[id(tensor)] if id(tensor) in before else self.references.read(tensor)

    def _judge_what_is_read(self, call: Call, has_values: bool) -> None:
        """Outside a model, judge a value that leaves the device, and a NaN that is tested or truncated."""
        if self.running.modules or current_node() is not None:
            return
        name = call.schema.name
        target = call.tensors[0].device if name == "copy" else call.kwargs.get("device")
        leaves_device = call.backend != "cpu" and target is not None and target.type == "cpu"
        is_shown = name == "_local_scalar_dense" or (name in ("copy", "_to_copy") and leaves_device)
        for tensor in call.tensors[name == "copy" :]:
            deviation = self.references.deviation(tensor)
            is_tested = (
                deviation and deviation.state == "broken" and not has_values and not deviation.from_backward
            )
            if is_shown or is_tested:
                self.judge(tensor, "value")

    def _locate(self, call: Call) -> tuple[Place, int | None]:
        """Where an op runs, and in which call of the model."""
        outermost = next(iter(self.running.modules), None)
        return self.model.place_of(call), outermost and self.observed.calls[outermost.name]

    def _check_alone(self, call: Call, returned: Any) -> None:
        """Check the op by itself before calling its error drift: the watcher only samples calls."""
        finding = check.judge(call, check.read_inputs(call), check.Ran(returned), self.override).finding
        if finding is not None:
            self.record.locate(self.model.place_of(call))
            self.record.found(finding)

    def _note_result(self, call: Call, tensor: torch.Tensor, result: Result) -> None:
        """Note a result: under its module, as a parameter's update, or under its line."""
        deviation = result.deviation
        self.observed.dtypes.add(constant_name(tensor.dtype))
        if self.running.modules:
            self.running.last = deviation
            module = self.observed.module(self.running.modules[-1])
            module["overflows"] |= result.leaves_range
            module["added_error"] += result.added_error
        if self.running.modules or current_node() is not None:
            return
        line = self.places.here()["line"]
        if deviation.from_backward:
            if callers().optimisers:
                self.observed.judge_gradients()
            if deviation.state == "broken" and call.written and tensor.is_leaf and tensor.requires_grad:
                self.observed.judge(deviation, "parameter", line)
            return
        self._last = deviation, line
        if line is not None and not deviation.from_model:
            self.observed.calls[f"{line} {call.op}"] += 1
            self.observed.chart(None, f"line {line}", deviation, self.observed.calls[f"{line} {call.op}"])


def _made_by(call: Call, results: list[Any]) -> dict[int, torch.Tensor]:
    """The results that have new values, by their place. Some ops give views without saying so."""
    written = {id(tensor) for tensor in call.written}
    given = {storage_key(tensor) for tensor in call.tensors if is_plain(tensor)}
    return {
        index: result
        for index, result in enumerate(results)
        if isinstance(result, torch.Tensor) and is_plain(result) and result.numel()
        if id(result) in written or storage_key(result) not in given
    }


def _uses_weights(call: Call) -> bool:
    return bool(torch.is_grad_enabled() and any(t.is_leaf and t.requires_grad for t in call.tensors))
