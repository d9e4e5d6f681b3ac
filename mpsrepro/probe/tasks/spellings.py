"""The ways in which a person might reach an aten op, most usual first. They are guesses, to be tried.

A spelling is {"function", "returns", "parameters", "gradient_from"}. A parameter is {"name", "source",
"keyword", "written"}, with "default" if it has one; "source" lists the op's parameters that give its value.
In its place there may be a constant "value", or "shape_from" for a tensor of which a backward op is told
only the size. "choices" has the words that the function takes for the op's 0, 1 and 2.
"gradient_from" is set where the op is the function's backward pass, and names the op's upstream gradient.
"""

from __future__ import annotations

import inspect
import re
from typing import Any, Iterator

import torch
import torch.nn.functional as F

from ..calls import Description, describe_constant, map_leaves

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


def spellings_of(op: Any) -> list[Description]:
    packet = op._schema.name.partition("::")[2]
    own = _signature(op._schema)
    found = []
    if op._schema.name.startswith("aten::"):
        upstream = _upstream(own) if _BACKWARD.search(packet) else None
        forward = _BACKWARD.sub("", packet)
        for function, signature in _public_functions(forward):
            bound = _bind(function, signature["parameters"], own["parameters"], upstream, _implied(forward))
            if bound is not None:
                found.append(
                    {**signature, "function": function, "parameters": bound, "gradient_from": upstream}
                )
        if packet == "index":
            found.append({**own, "function": "[]"})
    raw = f"torch.ops.{op}"
    return [*found, {**own, "function": raw.rpartition(".")[0]}, {**own, "function": raw}]


def _signature(schema: Any) -> Description:
    kinds = [str(result.type) for result in schema.returns]
    returns = "tensors" if len(kinds) > 1 or kinds == ["List[Tensor]"] else "number" if kinds else "nothing"
    return {
        "returns": "tensor" if kinds == ["Tensor"] else returns,
        "parameters": [_parameter(argument) for argument in schema.arguments],
    }


def _parameter(argument: Any) -> Description:
    parameter = {
        "name": argument.name,
        "source": [argument.name],
        "keyword": argument.kwarg_only,
        "written": argument.alias_info is not None and argument.alias_info.is_write,
        "is_tensor": str(argument.type) == "Tensor",
    }
    if argument.has_default_value():
        parameter["default"] = map_leaves(describe_constant, argument.default_value)
    return parameter


def _upstream(signature: Description) -> str | None:
    return next((each["name"] for each in signature["parameters"] if each["name"].startswith("grad")), None)


def _public_functions(packet: str) -> Iterator[tuple[str, Description]]:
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


def _signatures(name: str, function: Any) -> Iterator[Description]:
    if name == "to":
        keywords = [_optional(each) for each in ("device", "dtype", "memory_format")]
        keywords.append({**_optional("non_blocking"), "default": False})
        yield {"returns": "tensor", "parameters": [{"name": "self", "keyword": False}, *keywords]}
    elif inspect.isfunction(function) and function.__module__ == F.__name__:
        parameters = inspect.signature(function).parameters.values()
        if all(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters):
            yield {"returns": "tensor", "parameters": [_python_parameter(each) for each in parameters]}
        else:  # as `max_pool2d`, which chooses between two functions
            yield from _signatures(name, None)
    else:
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
            if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip(".")):
                yield _with_one_out(_signature(schema))


def _optional(name: str) -> Description:
    return {"name": name, "keyword": name != "device", "default": None}


def _python_parameter(parameter: inspect.Parameter) -> Description:
    described = {"name": parameter.name, "keyword": False, "is_tensor": parameter.name == "input"}
    if parameter.default is not parameter.empty:
        described["default"] = map_leaves(describe_constant, parameter.default)
    return described


def _with_one_out(signature: Description) -> Description:
    """Python takes all of an op's outputs as `out=`."""
    outs = [each for each in signature["parameters"] if each["keyword"] and each["written"]]
    rest = [each for each in signature["parameters"] if each not in outs]
    return {**signature, "parameters": [*rest, {"name": "out", "keyword": True}] if outs else rest}


def _implied(packet: str) -> dict[str, Any]:
    """The arguments by which `F.interpolate` and `F.pad` choose this op."""
    if resizing := re.fullmatch(r"_?upsample_(\w+?)\dd(_aa)?", packet):
        return {"mode": resizing[1].replace("_", "-"), "antialias": bool(resizing[2])}
    mode = {"reflection": "reflect", "replication": "replicate"}.get(packet.partition("_pad")[0])
    return {"mode": mode} if mode else {}


def _bind(
    function: str,
    wanted: list[Description],
    own: list[Description],
    upstream: str | None,
    implied: dict[str, Any],
) -> list[Description] | None:
    """None if a parameter that is required has no source, or if a tensor that is written has no place."""
    offered = {each["name"]: each for each in own}
    outs = [each["name"] for each in own if each["keyword"] and each["written"] and not upstream]
    # A backward op that is given the forward result can take it as an input just as well.
    spare = [each["name"] for each in own if upstream and each["is_tensor"] and each["name"] != upstream]
    sizes = [name for name in _SIZES_OF_INPUT if upstream and name in offered]
    bound = []
    for index, parameter in enumerate(wanted):
        name: str = parameter["name"]
        names = [name, _SYNONYMS.get(name, name), _OWN_SYNONYMS.get(function, {}).get(name, name)]
        if index == 0 and parameter.get("is_tensor"):
            names += spare
        source: list[str] = outs if name == "out" else [each for each in names if each in offered][:1]
        entry = {**parameter, "source": source, "written": any(offered[each]["written"] for each in source)}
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
