"""`--device`: make a repro that was written for MPS run on another device.

Three means, since no one reaches every spelling. The user's own source has its literals replaced,
which also serves comparisons and arguments that torch never sees as a device. A function mode catches
computed names and those in libraries. `torch.mps` and the availability checks answer for the new device.
"""

from __future__ import annotations

import ast
import functools
import os
import sys
import threading
import time
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any, Callable

from .. import devices
from ..context import Context
from ..protocol.device_names import MPS_NAME, is_text_call, kind_of

COUNTERPARTS = {
    "synchronize": "synchronize",
    "empty_cache": "empty_cache",
    "current_allocated_memory": "memory_allocated",
    "driver_allocated_memory": "memory_reserved",
    "set_per_process_memory_fraction": "set_per_process_memory_fraction",
}
GENERATOR_FUNCTIONS = {
    "manual_seed": "manual_seed",
    "seed": "seed",
    "get_rng_state": "get_state",
    "set_rng_state": "set_state",
}


def compile_moved(source: str | bytes, path: str, device: str) -> CodeType:
    tree = _MoveLiterals(kind_of(device)).visit(ast.parse(source, path))
    code: CodeType = compile(tree, path, "exec", dont_inherit=True, optimize=0)
    return code


class _MoveLiterals(ast.NodeTransformer):
    def __init__(self, kind: str) -> None:
        self.kind = kind

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str) and MPS_NAME.fullmatch(node.value):
            node.value = "cpu" if self.kind == "cpu" else node.value.replace("mps", self.kind)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "is_mps":
            node.attr = f"is_{self.kind}"
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self._visit_all_but_text(node) if is_text_call(node) else self.generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return self._visit_all_but_text(node)

    def _visit_all_but_text(self, node: ast.AST) -> ast.AST:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.Constant):
                self.visit(child)
        return node


def move_users_modules(context: Context) -> None:
    load_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if context.is_users(loader.path) and fullname.partition(".")[0] != "torch":
            return compile_moved(loader.get_data(loader.path), loader.path, context.device)
        return load_code(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


def move_torch(device: str) -> None:
    kind, _, index = device.partition(":")
    if index and kind != "cpu":
        devices.module_of(kind).set_device(int(index))
    _answer_for_mps(kind)
    _move_arguments(kind)


def _answer_for_mps(kind: str) -> None:
    import torch

    backend, mps, target = (
        getattr(torch.backends, "mps", None),
        devices.module_of("mps"),
        devices.module_of(kind),
    )
    for name in ("is_available", "is_built", "is_macos13_or_newer", "is_macos_or_newer"):
        _replace_outside_torch(backend, name, lambda *_, **__: True)
    accelerator = getattr(torch, "accelerator", None)
    _replace_outside_torch(accelerator, "current_accelerator", lambda *_, **__: torch.device(kind))
    for module in (mps, accelerator):
        _replace_outside_torch(module, "is_available", lambda: True)
        _replace_outside_torch(module, "device_count", lambda: 1)
        for name, counterpart in COUNTERPARTS.items():
            _replace_outside_torch(module, name, getattr(target, counterpart, lambda *_: 0))
    _replace_outside_torch(mps, "Event", _HostEvent if kind == "cpu" else target.Event)
    for name, method in GENERATOR_FUNCTIONS.items():
        _replace_outside_torch(mps, name, getattr(target, name, getattr(torch.default_generator, method)))


class _HostEvent:
    """`torch.cpu.Event` keeps no time."""

    def __init__(self, enable_timing: bool = False) -> None:
        self.record()

    def record(self) -> None:
        self.recorded = time.perf_counter()

    def elapsed_time(self, end: _HostEvent) -> float:
        return (end.recorded - self.recorded) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    wait = synchronize


def _replace_outside_torch(module: Any, name: str, replacement: Callable[..., Any]) -> None:
    """torch itself must go on hearing the truth, or it would reach for a device that is not there."""
    original = getattr(module, name, None)
    if original is None:
        return
    torch_folder = sys.modules["torch"].__path__[0] + os.sep

    @functools.wraps(original, updated=())
    def answer(*args: Any, **kwargs: Any) -> Any:
        from_torch = sys._getframe(1).f_code.co_filename.startswith(torch_folder)
        return (original if from_torch else replacement)(*args, **kwargs)

    setattr(module, name, answer)


def _move_arguments(kind: str) -> None:
    import torch

    if not hasattr(getattr(getattr(torch, "overrides", None), "TorchFunctionMode", None), "__enter__"):
        return

    def moved(value: Any) -> Any:
        if isinstance(value, (str, torch.device)) and MPS_NAME.fullmatch(str(value)):
            return kind
        return value

    class MoveArguments(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return function(
                *map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()}
            )

    start_thread = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def start_moved(thread: threading.Thread) -> None:
        with MoveArguments():  # a mode belongs to one thread
            start_thread(thread)

    threading.Thread._bootstrap_inner = start_moved  # type: ignore[attr-defined]
    MoveArguments().__enter__()
