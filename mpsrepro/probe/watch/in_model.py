"""Where an op is called, in the user's terms: the module, the pass, the training step and the parameter.

All of it is read off the Python stack and autograd's counter, so the program runs as it would unwatched.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import CodeType
from typing import Any, Hashable, NamedTuple

import torch

from ..compare.call import Call
from ..protocol.channel import as_json
from ..protocol.events import InModelData, Place
from .call_sites import Places
from .module_names import Module, ModuleNames
from .optimisers import Optimised, Optimisers

_STEP_MARK = "Optimizer.step#"
_MARK = "<mpsrepro>"
"""A key among a frame's variables, so that it lasts just as long as the frame."""
_MOST_FORWARD_CALLS = 50_000
_NODES_OF_ONE_CALL = 4
_NOWHERE: InModelData = {"forward_line": None}
_MODULES_OF_CALLERS = frozenset(("torch.nn.modules.module", "torch.optim.optimizer", "torch.autograd"))

current_node = getattr(torch._C, "_current_autograd_node", lambda: None)
_next_node_number = getattr(torch._C._autograd, "_get_sequence_nr", lambda: 0)


class Callers(NamedTuple):
    """What the stack holds."""

    modules: list[Module]
    """Outermost first, from within the nearest backward pass or optimiser's step."""
    optimisers: list[Any]
    """Those whose `step` is running, innermost first."""
    is_in_backward: bool


class EncodedPlace:
    """A place with its JSON, which all the calls that it fits can share, whatever their training step."""

    def __init__(self, place: Place, backward_of: str | None) -> None:
        self._place, self._backward_of = place, backward_of
        in_model = place.get("in_model", {})
        fields = {
            "backward_of": backward_of,
            "line": place["line"],
            "stack": place["stack"],
            "in_model": in_model,
        }
        self._open, self._comma = as_json(fields)[1:-2].encode(), b"," * bool(in_model)

    def members(self, step: int | None) -> bytes:
        return self._open + b"}" if step is None else b'%b%b"step":%d}' % (self._open, self._comma, step)

    def fields(self, step: int | None) -> dict[str, Any]:
        in_model = {**self._place.get("in_model", {}), **({} if step is None else {"step": step})}
        return {**self._place, "in_model": in_model, "backward_of": self._backward_of}


class _ForwardCalls(threading.local):
    """The call that made each autograd node, by the node's number. Each thread has numbers of its own."""

    def __init__(self) -> None:
        self.by_number: dict[int, InModelData] = {}
        self.distinct: dict[Hashable, InModelData] = {}
        self.marks: dict[Hashable, object] = {}
        self.next_number = _next_node_number()
        self.present: InModelData | None = None
        """That of the op which is about to run, if it has made a node."""

    def forget_the_oldest(self) -> None:
        if len(self.by_number) >= _MOST_FORWARD_CALLS:
            self.by_number = dict(list(self.by_number.items())[_MOST_FORWARD_CALLS // 2 :])
            self.distinct.clear()
            self.marks.clear()


class ModelPlaces:
    def __init__(self, places: Places) -> None:
        self.names = ModuleNames()
        self._places = places
        self._optimisers = Optimisers()
        self._forward = _ForwardCalls()
        self._rough: dict[Hashable, tuple[InModelData | None, EncodedPlace]] = {}

    def notice(self, call: Call) -> None:
        """To be told of every op, since even a view has a backward op."""
        forward = self._forward
        forward.present = None
        if call.schema.namespace == "profiler":
            if call.args and isinstance(call.args[0], str) and call.args[0].startswith(_STEP_MARK):
                self._notice_step()
        elif _next_node_number() != forward.next_number and any(t.requires_grad for t in call.tensors):
            self._notice_node()

    def notice_routine(self) -> None:
        """Of an op whose backward ops need no place. They must not get that of the op before it."""
        forward, number = self._forward, _next_node_number()
        if number != forward.next_number:
            forward.next_number, forward.by_number[number - 1] = number, _NOWHERE
            forward.forget_the_oldest()

    def place_of(self, call: Call) -> Place:
        return {**self._places.here(), "in_model": self._in_model(call)}

    def rough_place(self) -> tuple[EncodedPlace, int | None]:
        """What is known without a walk up the stack, which costs more than most ops do. And the step."""
        present = self._forward.present
        node = current_node() if present is None else None
        made_by = present if node is None else self._forward_call_of(node)
        key = id(made_by), node and node.name()
        if key not in self._rough:
            if len(self._rough) > _MOST_FORWARD_CALLS:
                self._rough.clear()
            found: Any = {name: value for name, value in (made_by or {}).items() if name != "forward_stack"}
            line = None if present is None else found.pop("forward_line")
            if node is not None or "module" in found:
                found["phase"] = "forward" if node is None else "backward"
            self._rough[key] = made_by, EncodedPlace({"line": line, "stack": [], "in_model": found}, key[1])
        # Any other op may be the optimiser's, whose step has been counted already.
        return self._rough[key][1], self._optimisers.step() if made_by or node else None

    def _in_model(self, call: Call) -> InModelData:
        within, node = callers(), current_node()
        stepping = next(iter(within.optimisers), None)
        step = self._optimisers.step(stepping)
        found: InModelData = {} if step is None else {"step": step}
        if within.modules:
            return {**found, **self.names.fields(within.modules), "phase": "forward"}
        if node is not None and (within.is_in_backward or stepping is None):
            return {**found, **self._of_node(node), "phase": "backward"}
        # A step may be given a closure, which computes the loss.
        if stepping is None or (torch.is_grad_enabled() and any(t.requires_grad for t in call.tensors)):
            return found
        parameters = self._optimisers.parameters_of(call, stepping)
        return {**found, **self._of_optimised(parameters), "phase": "optimizer"} if parameters else found

    def _notice_step(self) -> None:
        running = callers().optimisers
        if running and not any(outer is running[0] for outer in running[1:]):  # not `super().step()`
            self._optimisers.begins_step(running[0])
            self.names.forget_parameters()

    def _notice_node(self) -> None:
        """Autograd has made an op's node by the time that the op reaches a dispatch mode."""
        calls, key = self._forward, self._stack_key()
        calls.forget_the_oldest()
        if key not in calls.distinct:
            place, named = self._places.here(), self._present_module()
            calls.distinct[key] = {**named, "forward_line": place["line"], "forward_stack": place["stack"]}
        calls.next_number = _next_node_number()
        calls.present = calls.by_number[calls.next_number - 1] = calls.distinct[key]

    def _stack_key(self) -> Hashable:
        """Equal only for equal stacks. A module's call gets a mark, so its later ops walk no further."""
        inner, frame = _up_to_module_call(sys._getframe(3))
        if frame is None:
            return inner
        variables = frame.f_locals
        if _MARK not in variables:
            outer, caller = _up_to_module_call(frame.f_back)
            while caller is not None and _MARK not in caller.f_locals:
                further, caller = _up_to_module_call(caller.f_back)
                outer += further
            key = (*self._present_module().values(), outer, caller and caller.f_locals[_MARK])
            variables[_MARK] = self._forward.marks.setdefault(key, object())
        return inner, variables[_MARK]

    def _present_module(self) -> InModelData:
        modules = callers().modules
        return self.names.fields(modules) if modules else {}

    def _of_node(self, node: Any) -> InModelData:
        if node.name().endswith("::AccumulateGrad"):
            return self._of_parameter(node.variable)
        return self._forward_call_of(node) or {}

    def _forward_call_of(self, node: Any) -> InModelData | None:
        if not hasattr(node, "_sequence_nr"):
            return None
        last, by_number = node._sequence_nr(), self._forward.by_number
        # An in-place op on a view gets further nodes after it has run.
        numbers = range(last, last - _NODES_OF_ONE_CALL, -1)
        return by_number.get(last) or next(filter(None, map(by_number.get, numbers)), None)

    def _of_parameter(self, parameter: torch.Tensor) -> InModelData:
        named = self.names.parameter(id(parameter))
        return {**named.model, "parameters": [named.name]} if named else {}

    def _of_optimised(self, parameters: list[Optimised]) -> InModelData:
        known = [self.names.parameter(each.identity) for each in parameters]
        found: InModelData = {
            "parameters": [named.name if named else each.place for named, each in zip(known, parameters)]
        }
        first = next(filter(None, known), None)
        return {**found, **first.model} if first else found


def callers() -> Callers:
    modules: list[Module] = []
    optimisers: list[Any] = []
    is_in_backward = False
    module_call, step, backward, grad = _code_of_callers()
    frame: Any = sys._getframe(1)
    while frame is not None:
        # Asking for a frame's code runs the audit hooks.
        code = frame.f_code if frame.f_globals.get("__name__") in _MODULES_OF_CALLERS else None
        if code is module_call and not optimisers and not is_in_backward:
            modules.append(frame.f_locals["self"])
        elif code is step:
            optimisers.append(frame.f_locals["self"])
        elif (code is backward or code is grad) and not optimisers:
            is_in_backward = True
        frame = frame.f_back
    return Callers(modules[::-1], optimisers, is_in_backward)


def _up_to_module_call(frame: Any) -> tuple[tuple[Any, ...], Any]:
    """Where each frame stands, from this one to the nearest call of a module. And that call's frame."""
    positions: list[Any] = []
    module_call = _code_of_callers()[0]
    while frame is not None and (code := frame.f_code) is not module_call:
        positions += code.co_filename, code.co_firstlineno, frame.f_lasti
        frame = frame.f_back
    return tuple(positions), frame


@functools.lru_cache(maxsize=None)
def _code_of_callers() -> tuple[CodeType, ...]:
    step = torch.optim.Optimizer.profile_hook_step(lambda: None)
    functions = (torch.nn.Module._call_impl, step, torch.autograd.backward, torch.autograd.grad)
    return tuple(function.__code__ for function in functions)
