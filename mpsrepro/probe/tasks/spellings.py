"""The ways in which a person might reach an aten op, most usual first. They are guesses, to be tried."""

from __future__ import annotations

import inspect
import re
from typing import Any, Iterator, NamedTuple

import torch
import torch.nn.functional as F

from ..calls import describe_constant, map_leaves
from ..protocol.op_names import parse_op
from ..protocol.tasks import Parameter, Returns, Spelling

_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_PUBLIC_NAMES = {
    r"_to_copy": ["to"],
    r"_local_scalar_dense": ["item"],
    r"_unsafe_view": ["reshape"],
    r"_unique2": ["unique"],
    r"_lstm_mps|lstm_mps": ["lstm"],
    r"_safe_softmax": ["softmax"],
    r"_fused_rms_norm": ["rms_norm"],
    r"threshold": ["relu", "threshold"],
    r"constant_pad_nd|(reflection|replication)_pad\dd": ["pad"],
    r"_?upsample_.*": ["interpolate"],
    r"grid_sampler_\dd": ["grid_sample"],
    r"nll_loss.*": ["nll_loss"],
    r"_fft_r2c": ["fft_rfftn", "fft_fftn"],
    r"_fft_c2c": ["fft_fftn", "fft_ifftn"],
    r"_fft_c2r": ["fft_irfftn"],
    r"embedding(_dense)?": ["embedding"],
    r".*scaled_dot_product.*attention.*": ["scaled_dot_product_attention"],
    r".*convolution.*": [*_CONVOLUTIONS, "convolution"],
    r".*batch_norm(_legit.*)?": ["batch_norm"],
}
_SYNONYMS = {"input": "self", "self": "input", "attn_mask": "attn_bias"}
_OWN_SYNONYMS = {
    "F.interpolate": {"size": "output_size"},
    "F.pad": {"pad": "padding"},
    "F.grid_sample": {"mode": "interpolation_mode"},
    "F.group_norm": {"num_groups": "group"},
    "F.embedding": {"input": "indices"},
}
_CHOICES = {
    "reduction": ["none", "mean", "sum"],
    "interpolation_mode": ["bilinear", "nearest", "bicubic"],
    "padding_mode": ["zeros", "border", "reflection"],
}
_SIZES_OF_INPUT = ("input_size", "input_sizes", "num_weights")
_MODULES = {"linalg_": "linalg", "special_": "special", "fft_": "fft"}
_BACKWARD = re.compile(r"_backward(_data)?$")


class _Signature(NamedTuple):
    returns: Returns
    parameters: list[Parameter]

    def spelt(self, function: str, gradient_from: str | None = None) -> Spelling:
        return Spelling(
            function=function, returns=self.returns, parameters=self.parameters, gradient_from=gradient_from
        )


def spellings_of(op: Any) -> list[Spelling]:
    name, own = parse_op(str(op)), _signature(op._schema)
    found = []
    if name.namespace == "aten":
        upstream = _upstream(own) if _BACKWARD.search(name.packet) else None
        forward = _BACKWARD.sub("", name.packet)
        for function, signature in _public_functions(forward):
            bound = _bind(function, signature.parameters, own.parameters, upstream, _implied(forward))
            if bound is not None:
                found.append(signature._replace(parameters=bound).spelt(function, upstream))
        if name.packet == "index":
            found.append(own.spelt("[]"))
    return [*found, own.spelt(f"torch.ops.{name.namespace}.{name.packet}"), own.spelt(f"torch.ops.{op}")]


def _signature(schema: Any) -> _Signature:
    kinds = [str(result.type) for result in schema.returns]
    returns: Returns = (
        "tensors" if len(kinds) > 1 or kinds == ["List[Tensor]"] else "number" if kinds else "nothing"
    )
    return _Signature(
        "tensor" if kinds == ["Tensor"] else returns, list(map(_schema_parameter, schema.arguments))
    )


def _parameter(
    name: str, *, keyword: bool = False, written: bool = False, is_tensor: bool = False
) -> Parameter:
    return Parameter(name=name, source=[name], keyword=keyword, written=written, is_tensor=is_tensor)


def _with_default(parameter: Parameter, default: Any) -> Parameter:
    return {**parameter, "default": map_leaves(describe_constant, default)}


def _schema_parameter(argument: Any) -> Parameter:
    parameter = _parameter(
        argument.name,
        keyword=argument.kwarg_only,
        written=argument.alias_info is not None and argument.alias_info.is_write,
        is_tensor=str(argument.type) == "Tensor",
    )
    return _with_default(parameter, argument.default_value) if argument.has_default_value() else parameter


def _upstream(signature: _Signature) -> str | None:
    return next((each["name"] for each in signature.parameters if each["name"].startswith("grad")), None)


def _public_functions(packet: str) -> Iterator[tuple[str, _Signature]]:
    renamed = [names for pattern, names in _PUBLIC_NAMES.items() if re.fullmatch(pattern, packet)]
    plain = re.sub(r"^(_(?!_)|native_)|_(with_indices|forward|ex)$", "", packet)
    for name in dict.fromkeys([*(renamed[0] if renamed else []), plain, packet]):
        for function, found in _homes(name):
            for signature in _signatures(name, found):
                yield function, signature


def _homes(name: str) -> Iterator[tuple[str, Any]]:
    is_method = hasattr(torch.Tensor, name)
    places = [] if is_method else [(f"F.{name}", F, name)]
    for prefix, module in _MODULES.items():
        if name.startswith(prefix):
            places.append(
                (f"torch.{module}.{name[len(prefix) :]}", getattr(torch, module), name[len(prefix) :])
            )
    if not (is_method and name.endswith("_")):
        places.append((f"torch.{name}", torch, name))
    places.append((f".{name}", torch.Tensor, name))
    for function, owner, attribute in places:
        if callable(getattr(owner, attribute, None)):
            yield function, getattr(owner, attribute)


def _signatures(name: str, function: Any) -> Iterator[_Signature]:
    if name == "to":
        defaults = {"device": None, "dtype": None, "memory_format": None, "non_blocking": False}
        optional = [
            _with_default(_parameter(each, keyword=each != "device"), defaults[each]) for each in defaults
        ]
        yield _Signature("tensor", [_parameter("self"), *optional])
    elif inspect.isfunction(function) and function.__module__ == F.__name__:
        parameters = inspect.signature(function).parameters.values()
        if all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters):
            yield _Signature("tensor", [_python_parameter(each) for each in parameters])
        else:  # as `max_pool2d`, which chooses between two functions
            yield from _signatures(name, None)
    else:
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
            if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip(".")):
                yield _with_one_out(_signature(schema))


def _python_parameter(parameter: inspect.Parameter) -> Parameter:
    described = _parameter(parameter.name, is_tensor=parameter.name == "input")
    return described if parameter.default is parameter.empty else _with_default(described, parameter.default)


def _with_one_out(signature: _Signature) -> _Signature:
    """Python takes all of an op's outputs as `out=`."""
    outs = [each for each in signature.parameters if each["keyword"] and each["written"]]
    rest = [each for each in signature.parameters if each not in outs]
    return signature._replace(parameters=[*rest, _parameter("out", keyword=True)] if outs else rest)


def _implied(packet: str) -> dict[str, Any]:
    """The arguments by which `F.interpolate` and `F.pad` choose this op."""
    if resizing := re.fullmatch(r"_?upsample_(\w+?)\dd(_aa)?", packet):
        return {"mode": resizing[1].replace("_", "-"), "antialias": bool(resizing[2])}
    mode = {"reflection": "reflect", "replication": "replicate"}.get(packet.partition("_pad")[0])
    return {"mode": mode} if mode else {}


def _bind(
    function: str,
    wanted: list[Parameter],
    own: list[Parameter],
    upstream: str | None,
    implied: dict[str, Any],
) -> list[Parameter] | None:
    """None if a parameter that is required has no source, or if a tensor that is written has no place."""
    offered = {each["name"]: each for each in own}
    outs = [each["name"] for each in own if each["keyword"] and each["written"] and not upstream]
    # A backward op that is given the forward result can take it as an input just as well.
    spare = [each["name"] for each in own if upstream and each["is_tensor"] and each["name"] != upstream]
    sizes = [name for name in _SIZES_OF_INPUT if upstream and name in offered]
    bound = []
    for index, parameter in enumerate(wanted):
        name = parameter["name"]
        names = [name, _SYNONYMS.get(name, name), _OWN_SYNONYMS.get(function, {}).get(name, name)]
        if index == 0 and parameter["is_tensor"]:
            names += spare
        source = outs if name == "out" else [each for each in names if each in offered][:1]
        written = any(offered[each]["written"] for each in source)
        entry: Parameter = {**parameter, "source": source, "written": written}
        if source and isinstance(parameter.get("default"), str):
            entry["choices"] = _CHOICES.get(source[0], [])
        elif not source and name in implied:
            entry["value"] = implied[name]
        elif not source and "default" not in parameter:
            if not sizes:
                return None
            entry["shape_from"] = sizes.pop()
        bound.append(entry)
    placed = {name for parameter in bound for name in parameter["source"]}
    return bound if placed.issuperset(outs) else None
