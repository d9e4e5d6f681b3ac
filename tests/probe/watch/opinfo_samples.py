"""A repro that runs PyTorch's own samples for its ops: forward, backward, in place, out= and strided.

    mpsrepro run --watch-once tests/probe/watch/opinfo_samples.py -- DEVICE PART/PARTS DTYPE[,DTYPE] [SAMPLES]

On a sound device, whatever watching finds here is a false alarm or a bug in PyTorch.
"""

import contextlib
import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

# What the stand-in device lacks, by the start of the name.
NOT_ON_MPS = ("sparse", "to_sparse", "double", "cdouble", "float_power", "tensor_split", "to.", "bincount")


def variants(op, sample):
    result = op(sample.input, *sample.args, **sample.kwargs)
    yield lambda: backward(result)
    yield lambda: backward(call(op, sample.noncontiguous()))
    with torch.no_grad():
        if op.inplace_variant and not sample.broadcasts_input:
            yield lambda: op.inplace_variant(strided_like(sample.input), *sample.args, **sample.kwargs)
        if op.supports_out:
            yield lambda: call(op, sample, out=tree_map_only(torch.Tensor, strided_like, result))


def call(op, sample, **more):
    return op(sample.input, *sample.args, **sample.kwargs, **more)


def strided_like(tensor):
    return tensor.new_zeros((*tensor.shape, 2))[..., 1].copy_(tensor)


def backward(result):
    outputs = [leaf for leaf in tree_leaves(result) if getattr(leaf, "requires_grad", False)]
    if outputs:
        torch.autograd.backward(outputs, [torch.randn_like(output) for output in outputs])


def is_mps(device):
    return torch.empty(0, device=device).is_mps


def exercise(op, device, dtype, most):
    like = "cpu" if is_mps(device) else device
    if dtype not in op.supported_dtypes(like):
        return 0
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes(like)
    count = 0
    with contextlib.suppress(Exception):
        for sample in itertools.islice(op.sample_inputs(device, dtype, requires_grad=differentiable), most):
            if is_mps(device) and sample.kwargs.get("dtype") == torch.float64:
                continue
            count += 1
            with contextlib.suppress(Exception):
                for variant in variants(op, sample):
                    with contextlib.suppress(Exception):
                        variant()
    return count


def main(device, share, dtypes, most="1000"):
    part, parts = map(int, share.split("/"))
    warnings.simplefilter("ignore")
    ops = [op for op in op_db[part::parts] if not is_mps(device) or not f"{op.name}.".startswith(NOT_ON_MPS)]
    types = [getattr(torch, name) for name in dtypes.split(",")]
    print(sum(exercise(op, device, dtype, int(most)) for op in ops for dtype in types), "samples")


main(*sys.argv[1:])
