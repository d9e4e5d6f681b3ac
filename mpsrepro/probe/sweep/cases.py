"""From a sample and a point on each axis to something that can be run on the device."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Sequence

import torch

from ..calls import is_plain, tensors_in
from ..compare.call import Call
from ..compare.check import has_values
from ..compare.memory import dense
from ..compare.tolerance import is_inexact
from ..devices import synchronize
from ..protocol import axes
from ..protocol.axes import BACKWARD, EXTREME, FUNCTION, IN_PLACE, OUT, STRIDES, Case
from ..protocol.calls import CallSample
from ..protocol.layouts import VIEWS, View, contiguous
from .changes import changed
from .changes.operands import has_result_on_cpu, is_host_scalar, operands_of, outs_of
from .changes.sizes import has_slow_gradient
from .changes.values import with_extremes
from .forms import as_call_of, overloads_like
from .parts import is_among, is_forbidden, tiled
from .reach import is_reachable
from .samples import unpack
from .shapes import shaped_for
from .tensors import distinct_part, in_dtype, laid_out

_NO_CAST = "can't be cast to the desired output type"
_STALE = 7
"""What `out=` holds beforehand: not zero, so that an element that was never written shows."""


class Invalid(Exception):
    """No program can make the call, the sample has no such layout, or the CPU refuses the call."""


class ValidCase:
    """A case, as it went on the CPU with contiguous tensors. Raises `Invalid` if there is none."""

    def __init__(self, case: Case, call: Call) -> None:
        self.case, self._call = case, call
        self._op = overloads_like(call.op).get(FUNCTION if case.form == BACKWARD else case.form)
        if self._op is None or not (call.tensors or case.form == OUT or case.layout == "contiguous"):
            raise Invalid
        if not is_reachable(case, call):
            raise Invalid
        self._results: list[torch.Tensor] = []
        self._differentiated: Sequence[int] = ()
        self.must_refuse = case.level_on(axes.INVALID) is not None
        """It is a mistake on purpose, or in place with a result that does not fit: a root in an integer."""
        if self.must_refuse:
            self._see_cpu_refuse()
            return
        try:
            self._try_on_cpu()
        except Invalid as error:
            self.must_refuse = case == case.plain and case.form == IN_PLACE and _NO_CAST in str(error)
            if not self.must_refuse:
                raise

    def _try_on_cpu(self) -> None:
        if self.case.form == BACKWARD:
            self._try_backward_on_cpu()
            return
        call = self._dense_inputs()
        if self.case.form == OUT:
            self._find_results()
            call = self._with_outs(call, torch.empty_like)
        shapes = [tensor.shape for tensor in call.written]
        _on_cpu(call.run)
        # Broadcasting may not grow the tensor of an op in place, though a few kernels resize it.
        if self.case.form == IN_PLACE and has_values(call) and shapes != [it.shape for it in call.written]:
            raise Invalid

    def _find_results(self) -> None:
        function = overloads_like(self._op).get(FUNCTION)
        if function is None:
            raise Invalid
        self._results = tensors_in(_on_cpu(as_call_of(function, self._dense_inputs()).run))
        if self.case.layout in STRIDES and not any(VIEWS[self.case.layout](r.shape) for r in self._results):
            raise Invalid

    def _see_cpu_refuse(self) -> None:
        if self.case.form == OUT:
            self._find_results()
        run = self.on("cpu")
        try:
            _on_cpu(run)
        except Invalid:
            return
        raise Invalid

    def on(self, device: str) -> Callable[[], Any]:
        """The inputs are put on the device now, so that what is returned runs nothing but the op."""
        call = self._inputs(self._laid_out, device)
        if self.case.form == OUT:
            stale = functools.partial(torch.full_like, fill_value=_STALE)
            call = self._with_outs(call, lambda result: self._in_layout(stale(result), device))
        if self.case.form != BACKWARD:
            return functools.partial(_view_and_read, call) if call.schema.is_view else call.run
        inputs = self._differentiate(call)
        try:
            results = call.run()
            synchronize(device)  # else the backward pass would be blamed for a late error
        except Exception as error:
            return functools.partial(_fail_again, call, error)
        return _backward(results, inputs, self._upstream)

    def _try_backward_on_cpu(self) -> None:
        """A weight or a running mean may refuse to be differentiated, and then only the first input is."""
        if has_slow_gradient(self._call):
            raise Invalid
        chosen = self.case.level_on(axes.GRADIENTS)
        for numbers in [list(map(int, chosen.split()))] if chosen else [range(len(self._call.tensors)), [0]]:
            self._differentiated, call = numbers, self._dense_inputs()
            inputs = self._differentiate(call)
            with contextlib.suppress(Invalid):
                _on_cpu(_backward(_on_cpu(call.run), inputs, lambda upstream, _: dense(upstream)))
                return
        raise Invalid

    def _differentiate(self, call: Call) -> list[torch.Tensor]:
        chosen = [tensor for number, tensor in enumerate(call.tensors) if number in self._differentiated]
        return [each.requires_grad_() for each in chosen if is_inexact(each)]

    def _dense_inputs(self) -> Call:
        """With the values that the layout leaves, since an expanded tensor repeats its first."""
        call = self._inputs(self._dense)
        if is_forbidden(call):
            raise Invalid
        return call

    def _inputs(self, make: Callable[[torch.Tensor, View, str], torch.Tensor], device: str = "cpu") -> Call:
        call = as_call_of(self._op, self._call)

        def place(view: View, tensor: torch.Tensor, is_on_device: bool) -> torch.Tensor:
            return make(tensor, view, device if is_on_device else "cpu")

        places = [functools.partial(place, view) for view in self._views(call)]
        operands = operands_of(call.tensors, places, self.case.changes)
        if operands is None or (self.case.form == IN_PLACE and is_host_scalar("0", self.case.changes)):
            raise Invalid
        each = iter(operands)
        made = call.map(lambda _, value: next(each) if isinstance(value, torch.Tensor) else value)
        if "device" in made.schema.parameters:
            made.kwargs["device"] = torch.device("cpu" if has_result_on_cpu(self.case.changes) else device)
        return made

    def _views(self, call: Call) -> list[View]:
        layout, tensors = self.case.layout, call.tensors
        views: list[View | None] = [None] * len(tensors)
        if layout in STRIDES and layout != "contiguous" and self.case.form != OUT:
            numbers = range(len(tensors))
            chosen = {axes.FIRST: numbers[:1], axes.OTHERS: numbers[1:]}.get(self.case.part, numbers)
            may_overlap = layout != "expanded" or self.must_refuse
            for index in chosen:
                if may_overlap or not is_among(tensors[index], call.written):
                    views[index] = VIEWS[layout](tensors[index].shape)
            if not any(views) and (self.case.form, self.case.part) != (BACKWARD, axes.OTHERS):
                raise Invalid
        return [view or contiguous(tensor.shape) for view, tensor in zip(views, tensors)]

    def _with_outs(self, call: Call, make: Callable[[torch.Tensor], torch.Tensor]) -> Call:
        outs = outs_of(call.tensors, self._results, make, self.case.changes)
        if outs is None:
            raise Invalid
        return Call(call.op, call.args, {**call.kwargs, **dict(zip(call.schema.outs, outs))})

    def _in_layout(self, tensor: torch.Tensor, device: str) -> torch.Tensor:
        view = VIEWS.get(self.case.layout, contiguous)(tensor.shape)
        return self._laid_out(tensor, view or contiguous(tensor.shape), device)

    def _laid_out(self, tensor: torch.Tensor, view: View, device: str) -> torch.Tensor:
        return laid_out(tensor, view, device, may_be_overrun=self.must_refuse)

    def _upstream(self, gradient: torch.Tensor, device: str) -> torch.Tensor:
        if self.case.part == axes.SUMMED:
            return gradient.new_ones((), device=device).expand(gradient.shape)
        return gradient.to(device) if self.case.part == axes.FIRST else self._in_layout(gradient, device)

    @staticmethod
    def _dense(tensor: torch.Tensor, view: View, device: str) -> torch.Tensor:
        return dense(distinct_part(tensor, view).expand(tensor.shape))


class CaseMaker:
    """Makes the cases of some samples. They come sample by sample, so only the last one's calls are kept."""

    def __init__(self, samples: Sequence[CallSample]) -> None:
        self._sample = functools.lru_cache(1)(lambda index: sample_call(samples[index]))
        self._shaped = functools.lru_cache(len(STRIDES))(
            lambda index, it: shaped_for(it, self._sample(index))
        )
        self._typed = functools.lru_cache(1)(self._type)
        self._refused: set[Case] = set()

    def valid_case(self, case: Case) -> ValidCase:
        """What the CPU refused in the sample's own shape is not tried in each layout."""
        if case.plain in self._refused:
            raise Invalid
        try:
            # A change is about the sample's own dimensions, so those must take the layout as they are.
            call = self._typed(case.sample, "contiguous" if case.changes else case.layout, case.dtype)
            if (varied := changed(call, case.changes)) is None:
                raise Invalid
            valid = ValidCase(case, varied)
        except Invalid:
            self._refused.add(case)
            raise
        if valid.must_refuse:
            self._refused.add(case)
        return valid

    def _type(self, sample: int, layout: str, dtype: str) -> Call:
        call = self._shaped(sample, "contiguous" if layout == EXTREME else layout)
        call = call and in_dtype(call, dtype)
        if call and layout == EXTREME:
            call = with_extremes(call)
        if call is None:
            raise Invalid
        return call


def sample_call(sample: CallSample) -> Call:
    """Without its `out=` tensors."""
    call = unpack(sample)
    return as_call_of(overloads_like(call.op).get(FUNCTION, call.op), call) if call.schema.outs else call


def _on_cpu(run: Callable[[], Any]) -> Any:
    """Run torch's own code. Only its exceptions make a case invalid: one of ours must be seen."""
    try:
        return run()
    except Exception as error:
        raise Invalid(str(error)) from error


def _view_and_read(call: Call) -> list[torch.Tensor]:
    """A view runs no kernel. What can go wrong is the copy that reads it."""
    views = [view for view in tensors_in(call.run())[-2:] if is_plain(view)]
    return [copy for view in views for copy in (view.cpu(), view.contiguous())]


def _fail_again(forward: Call, error: Exception) -> None:
    """A backward case whose forward pass raises on the device is that call, to be judged as any op is."""
    forward.run()
    raise error


def _backward(
    results: Any, inputs: list[torch.Tensor], place: Callable[[torch.Tensor, str], torch.Tensor]
) -> Callable[[], Any]:
    outputs = [result for result in tensors_in(results) if result.requires_grad]
    if not outputs:
        raise Invalid("no result requires a gradient")
    values = torch.linspace(-1, 2, 11)
    upstream = [
        place(tiled(values, it.numel()).view(it.shape).to(it.dtype), str(it.device)) for it in outputs
    ]
    return functools.partial(_gradients, outputs, upstream, inputs)


def _gradients(outputs: Sequence[Any], upstream: Sequence[Any], inputs: Sequence[Any]) -> Any:
    """`torch.autograd.grad` would first spend a second of every process on importing SymPy."""
    engine = torch.autograd.Variable._execution_engine
    return engine.run_backward(
        tuple(outputs), tuple(upstream), False, False, tuple(inputs), True, accumulate_grad=False
    )
