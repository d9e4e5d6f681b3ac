"""What is known about particular ops. Names are `Schema.name`: one for all of an op's variants."""

from __future__ import annotations

import math
import re

import torch

from .call import Call
from .tolerance import HALF_EPS, Precision, is_inexact


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


NO_VALUES = _names(
    """empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize resize_as
    _resize_output set detach lift_fresh alias record_stream is_pinned _pin_memory is_set_to is_same_size
    _efficientzerotensor _has_compatible_shallow_copy_type _has_same_storage_numel
    _new_zeros_with_same_feature_meta _fused_sdp_choice _use_cudnn_ctc_loss _use_cudnn_rnn_flatten_weight
    _assert_async _assert_tensor_metadata _assert_scalar _print _linalg_check_errors sym_size sym_stride
    sym_numel sym_storage_offset sym_is_contiguous"""
)
"""They allocate, relabel or ask about memory: there is nothing to compare."""

DEVICE_FORMATS = _names(
    """_convert_weight_to_int4pack _weight_int4pack_mm _cudnn_rnn_flatten_weight _cudnn_init_dropout_state
    _cslt_compress _cslt_sparse_mm"""
)

STRIDES_MATTER = _names("as_strided_copy as_strided_scatter _reshape_alias_copy _unsafe_view view_copy")
"""Like views, they mean something else on a dense copy."""

INDEXING = _names("index index_put _index_put_impl")
"""Their indices may lie on the CPU."""

RELABELS = _names("view _unsafe_view _reshape_alias t transpose permute squeeze unsqueeze detach")
"""They only give memory another shape, on any device, and so do their gradients."""

WRONG_WHEN_EMPTY = _names("pixel_unshuffle multi_margin_loss multilabel_margin_loss_forward")
"""The CPU returns the wrong shape, or memory that it never wrote, so it is no reference."""

_EXACT = _names(
    """_to_copy copy clone cat stack flip roll repeat index index_select gather take embedding masked_select
    masked_fill masked_scatter index_fill index_copy where tril triu constant_pad_nd reflection_pad1d
    reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d pixel_shuffle
    pixel_unshuffle channel_shuffle im2col narrow_copy slice_scatter select_scatter diagonal_scatter
    diag_embed slice_backward select_backward sort topk kthvalue mode median nanmedian max min amax amin
    aminmax cummax cummin maximum minimum fmax fmin relu neg floor ceil trunc sign nextafter nan_to_num fill
    zero zeros ones zeros_like ones_like eye _local_scalar_dense _unsafe_view max_pool2d_with_indices
    max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d _unique2 unique_consecutive"""
)

_CONVOLUTION = re.compile(r"conv(?!ert)|rnn|lstm|gru")
_PRODUCT = re.compile(r"(^|_)(b?add)?b?m[mv]($|_)|dot|linear($|_backward)|attention|transformer|cdist|euclid")
_SOLVER = re.compile(r"linalg|cholesky|solve|geqrf|ormqr|_fft_")

# Kernels differ in whether they skip a term of weight zero, and in how they form a mean square.
_MIXES_OTHERWISE = re.compile(
    r"norm_backward|rms_norm|_polynomial_|pdist|embedding_bag|upsample_\w*(linear|cubic)"
)

_FLOAT64_EPS, _FLOAT64_ROUNDINGS = 2.0**-52, 1 << 16
"""No wider type can measure the CPU's own error. This is still far below one rounding of float32."""
_MOST_ROUNDINGS = 1024
"""Devices add a longer sum as a tree, whose error hardly grows."""

_HALF_PRODUCTS = _names(
    "convolution _convolution convolution_backward mm addmm bmm baddbmm linear linear_backward"
)

_STATISTICS_IN_ANY_DTYPE = _names(
    "native_layer_norm native_group_norm _weight_norm_interface _scaled_dot_product_flash_attention_for_cpu"
)


def only_moves_values(call: Call) -> bool:
    return call.schema.name in _EXACT


def dtype_may_differ(call: Call, index: int) -> bool:
    return index > 0 and call.schema.name in _STATISTICS_IN_ANY_DTYPE


def is_slow_on_cpu(call: Call) -> bool:
    if call.backend == "cpu" or call.schema.name not in _HALF_PRODUCTS or "out_dtype" in call.named:
        return False
    dtypes = {tensor.dtype for tensor in call.tensors}
    return dtypes in ({torch.float16}, {torch.bfloat16})


def is_solver(call: Call) -> bool:
    return bool(_SOLVER.search(call.schema.name))


def spreads_non_finite(call: Call) -> bool:
    """Whether it is up to the algorithm where a NaN or an infinity among the inputs ends up."""
    return any(each.search(call.schema.name) for each in (_CONVOLUTION, _PRODUCT, _SOLVER, _MIXES_OTHERWISE))


def overflows_coordinates(call: Call) -> bool:
    if not call.schema.name.startswith("grid_sampler"):
        return False
    return bool(max(call.named["input"].shape[2:]) > torch.finfo(call.named["grid"].dtype).max)


def precision_of(call: Call, result: torch.Tensor, in_tf32: bool) -> Precision:
    name = call.schema.name
    eps = max((torch.finfo(t.dtype).eps for t in (result, *call.tensors) if is_inexact(t)), default=0.0)
    elementwise = call.schema.is_pointwise or name.startswith("_foreach_")
    if name in _EXACT or call.schema.is_view:
        return Precision(eps, 0, True)
    if in_tf32 and result.dtype in (torch.float32, torch.complex64):
        eps = max(eps, HALF_EPS)
    if eps >= HALF_EPS:
        # PyTorch's own kernels round a convolution's gradient after each sample of the batch.
        samples = len(call.tensors[0]) if name == "convolution_backward" else 1
        return Precision(eps, max(2, math.sqrt(samples)), elementwise)
    if elementwise:
        return Precision(eps, 32, True)
    if eps == _FLOAT64_EPS:
        return Precision(eps, _FLOAT64_ROUNDINGS, False)
    long_sums = any(pattern.search(name) for pattern in (_CONVOLUTION, _PRODUCT, _SOLVER))
    # The roundings of a float32 sum add up like a random walk.
    terms = max((tensor.numel() for tensor in call.tensors), default=1) / max(result.numel(), 1)
    return Precision(eps, 512 if long_sums else max(64, min(math.sqrt(terms), _MOST_ROUNDINGS)), False)


def uses_tf32(call: Call) -> bool:
    if call.backend != "cuda":
        return False
    name, cudnn, matmul = call.schema.name, torch.backends.cudnn, torch.backends.cuda.matmul
    if hasattr(matmul, "fp32_precision"):  # once this is set, reading the older switch raises
        in_cudnn, in_matmul = cudnn.conv.fp32_precision == "tf32", matmul.fp32_precision == "tf32"
    else:
        in_cudnn, in_matmul = cudnn.allow_tf32, matmul.allow_tf32
    if _CONVOLUTION.search(name):
        return bool(in_cudnn or in_matmul)
    return bool(in_matmul and (_PRODUCT.search(name) or _SOLVER.search(name)))
