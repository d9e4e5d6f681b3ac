"""The dispatch mode: it hands ops to the watcher, and keeps PyTorch behaving as it would unwatched."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..compare.call import Call, has_kernel
from .watcher import Watcher

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# A mode runs ops with these switched off, and kernels that use `conj()` within then give wrong results.
_LAZY_VIEW_KEYS = tuple(map(torch._C._dispatch_key_parse, ("Conjugate", "Negative", "ZeroTensor")))
_SHAPE = torch.Tensor.shape


class Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports dynamo, which takes seconds."""
        return False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Unlike `with mode`, this sets none of torch's global flags, which threads would fight over."""
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            yield
        finally:
            if self.is_active():
                _pop()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        was_active = self.is_active()
        if was_active:
            _pop()
        try:
            yield
        finally:
            if was_active:
                torch._C._push_on_torch_dispatch_stack(self)

    def is_active(self) -> bool:
        """Whether this is the innermost mode of the calling thread."""
        depth = torch._C._len_torch_dispatch_stack()
        return bool(depth and torch._C._get_dispatch_stack_at(depth - 1) is self)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not isinstance(op, torch._ops.OpOverload):
            self.watcher.record.not_compared(str(op), "runs other ops out of sight")
            return op(*args, **kwargs)
        if torch._C._len_torch_dispatch_stack():  # torch is tracing, with fake tensors
            return op(*args, **kwargs)
        if any(map(_has_own_dispatch, types)):
            return NotImplemented  # the subclass then calls ops on its plain tensors, which come back here
        with torch._C.DisableTorchFunction():
            if (counts := self.watcher.routine.get(op)) is not None:
                try:
                    returned = op(*args, **kwargs)
                except Exception:
                    pass  # it has changed nothing, and will raise again for the watcher
                else:
                    self.watcher.ran_routine(counts)
                    return returned
            call = Call(op, args, kwargs)
            if _is_composite(op) and not _has_own_kernel(call):
                with self.active():
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            for key in _LAZY_VIEW_KEYS:
                torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
            if any(type(t).shape is not _SHAPE for t in call.tensors):  # as a lazy module's parameters do
                self.watcher.record.not_compared(str(op), "takes a tensor whose class redefines its shape")
                return call.run()
            return self.watcher.run(call)


def _pop() -> None:
    torch.utils._python_dispatch._pop_mode()


def _has_own_dispatch(kind: Any) -> bool:
    """For `detach`, and so for `.data`, torch also lists the classes that have none."""
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


@functools.lru_cache(maxsize=None)
def _is_composite(op: Any) -> bool:
    """In inference mode such ops arrive whole, and would hide the kernel that is at fault."""
    is_explicit = has_kernel(op, "CompositeExplicitAutograd")
    return (
        has_kernel(op, "CompositeImplicitAutograd")
        and not is_explicit
        and op._schema.name.startswith("aten::")
    )


def _has_own_kernel(call: Call) -> bool:
    is_special = any(t.layout is not torch.strided or t.is_nested or t.is_quantized for t in call.tensors)
    return is_special or has_kernel(call.op, call.backend.upper().replace("META", "Meta"))
