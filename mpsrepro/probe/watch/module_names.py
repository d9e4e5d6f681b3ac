"""The dotted names of a program's modules and parameters, as `named_modules` of their model gives them."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, NamedTuple, Sequence
from weakref import ref

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..protocol.events import InModelData

Module = Any

_DEEPEST = 64
_MOST_NAMES = 20_000
_UNKNOWN: Any = (lambda: None,) * 5
is_compiling = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", lambda: False)


class Named(NamedTuple):
    model: Module
    """The module that holds all the others."""
    module: Module
    path: str
    """Empty for the model itself."""

    @property
    def name(self) -> str:
        return self.path or type(self.model).__name__


class NamedParameter(NamedTuple):
    model: InModelData
    """The fields that name its model."""
    name: str


class ModuleNames:
    """It keeps no module alive, and adds no hook to one: torch's fast paths step aside for hooks."""

    def __init__(self) -> None:
        # By identity, since a module that is a dataclass has no hash.
        self._holders = WeakIdKeyDictionary()
        self._paths = WeakIdKeyDictionary()
        self._names: dict[tuple[int, ...], Any] = {}
        self._models = WeakIdKeyDictionary()
        self._parameters: dict[int, NamedParameter] | None = None
        self.find_variable: Callable[[Module], str | None] = lambda model: None
        """Asked once for each model, when it is first met."""
        torch.nn.modules.module.register_module_module_registration_hook(self._note_holder)
        call_after(torch.nn.Module, "__setstate__", self._copied)

    def name(self, calls: Sequence[Module]) -> Named:
        """The innermost of these nested calls that is part of the outermost one's model.

        Each is looked up in its caller, so a module that has several names gets the one in use.
        """
        return self._name_and_fields(calls)[0]

    def fields(self, calls: Sequence[Module]) -> InModelData:
        """What a place says of the module that `name` gives."""
        return self._name_and_fields(calls)[1]

    def _name_and_fields(self, calls: Sequence[Module]) -> tuple[Named, InModelData]:
        key = tuple(map(id, calls))
        fields: InModelData
        outermost, model, module, path, fields = self._names.get(key, _UNKNOWN)
        if outermost() is calls[0] and module() is calls[-1] and model() is not None:
            return Named(model(), module(), path), fields
        named = self._look_up(calls)
        kind = type(named.module).__name__
        fields = {"module": named.name, "module_class": kind, **self.of_model(named.model)}
        if len(self._names) >= _MOST_NAMES:
            self._names.clear()
        self._names[key] = ref(calls[0]), ref(named.model), ref(named.module), named.path, fields
        return named, fields

    def _look_up(self, calls: Sequence[Module]) -> Named:
        model = self._model_of(calls[0])
        if model not in self._models:
            self._models[model], self._parameters = self.find_variable(model), None
        found = [Named(model, model, "")]
        for module in calls:
            for caller in reversed(found):
                path = self._paths_in(caller.module).get(module)
                if path is not None:
                    found.append(Named(model, module, _joined(caller.path, path)))
                    break
        return found[-1]

    def of_model(self, model: Module) -> InModelData:
        """What tells a model from the others."""
        kind, variable = type(model).__name__, self._models.get(model)
        return {"model": kind, "variable": variable} if variable else {"model": kind}

    def parameter(self, identity: int) -> NamedParameter | None:
        """The one with this `id`. None for one that is in no model that has run."""
        if self._parameters is None:
            self._parameters = {}
            for model in list(self._models):
                owner = self.of_model(model)
                for path, module in _parts(model, "", set()):
                    for name, each in module._parameters.items():
                        named = NamedParameter(owner, _joined(path, name))
                        self._parameters.setdefault(id(each), named)
        return self._parameters.get(identity)

    def forget_parameters(self) -> None:
        """They are known by `id`, since `Module.to` refuses to swap a tensor that has a weak reference."""
        self._parameters = None

    def _model_of(self, module: Module) -> Module:
        """A method such as `generate` calls the parts of a model that is not itself being called."""
        for _ in range(_DEEPEST):
            holders = (holder() for holder in self._holders.get(module, ()))
            holder = next((h for h in holders if h is not None and module in self._paths_in(h)), None)
            if holder is None:
                break
            module = holder
        return module

    def _paths_in(self, module: Module) -> Any:
        paths = self._paths.get(module)
        if paths is None:
            paths = self._paths[module] = WeakIdKeyDictionary()
            for path, part in _parts(module, "", set()):
                paths[part] = path
        return paths

    def _note_holder(self, holder: Module, name: str, module: Module | None) -> None:
        if not is_compiling() and module is not None:
            living = [each for each in self._holders.get(module, ()) if each() is not None]
            self._holders[module] = [*living, ref(holder)]
            self._paths.clear()
            self._names.clear()
            self._parameters = None

    def _copied(self, holder: Module) -> None:
        """`deepcopy` and `torch.load` make modules without registering their parts."""
        for name, module in vars(holder).get("_modules", {}).items():
            self._note_holder(holder, name, module)


def _parts(module: Module, path: str, seen: set[int]) -> Iterator[tuple[str, Module]]:
    """As `named_modules`, which needs hashes."""
    if module is not None and id(module) not in seen:
        seen.add(id(module))
        yield path, module
        for name, part in list(getattr(module, "_modules", {}).items()):
            yield from _parts(part, _joined(path, name), seen)


def _joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def call_after(kind: type, name: str, notice: Callable[[Any], None]) -> None:
    """Hand each object to `notice` once that method of it has returned."""
    method = getattr(kind, name)

    @functools.wraps(method)
    def noticed(self: Any, *args: Any, **kwargs: Any) -> Any:
        returned = method(self, *args, **kwargs)
        if not is_compiling():
            notice(self)
        return returned

    setattr(kind, name, noticed)
