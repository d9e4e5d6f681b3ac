"""Which of an op's results something reads. The rest is scratch, in a form that each device chooses."""

from __future__ import annotations

import re
from typing import Any

from .call import Call

_MEAN = 1
_INTERNAL = re.compile(r"^(_|native_|cudnn_|miopen_|mkldnn_)|_forward$")

# How many of its leading results have one meaning on every device, where that is not the usual number.
_MEANINGFUL = {
    "linalg_lstsq": 1,
    **dict.fromkeys(
        """_aminmax _linalg_eigh _linalg_slogdet _native_multi_head_attention _pack_padded_sequence
        _weight_norm_interface _scaled_dot_product_flash_attention_for_cpu _fused_moving_avg_obs_fq_helper
        _fake_quantize_per_tensor_affine_cachemask_tensor_qparams multilabel_margin_loss_forward""".split(),  # noqa: SIM905
        2,
    ),
    **dict.fromkeys(
        """_linalg_svd native_layer_norm native_group_norm mkldnn_rnn_layer _lstm_mps _cudnn_rnn
        _transform_bias_rescale_qkv""".split(),  # noqa: SIM905
        3,
    ),
}


def has_scratch(call: Call) -> bool:
    """Whether it is the inner half of a public function, which keeps results for its backward pass."""
    schema = call.schema
    is_internal = schema.namespace == "aten" and _INTERNAL.search(schema.name)
    is_update = schema.name.startswith(("_fused_", "_amp_")) and "rms_norm" not in schema.name
    return bool(is_internal and schema.returns > 1 and not is_update and "backward" not in schema.name)


def compared_results(call: Call, results: list[Any], returned: int) -> list[Any]:
    """`results` with None for each that devices need not agree on. The first `returned` were returned."""
    if "workspace" in call.schema.written:
        return results[:returned]
    kept = _read_results(call, returned)
    return [result if index in kept or index >= returned else None for index, result in enumerate(results)]


def _read_results(call: Call, returned: int) -> set[int]:
    name, named = call.schema.name, call.named
    if "return_inverse" in named:
        return {0, 1 if named["return_inverse"] else 0, 2 if named.get("return_counts") else 0}
    if named.get("output_mask"):
        unwanted = {index for index, wanted in enumerate(named["output_mask"]) if not wanted}
        return set(range(returned)) - unwanted
    if name in ("nll_loss_forward", "nll_loss2d_forward") and named["reduction"] == _MEAN:
        return {0, 1}  # only then does the backward pass divide by the total weight
    return set(range(_MEANINGFUL.get(name, 1 if has_scratch(call) else returned)))
