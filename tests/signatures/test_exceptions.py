import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.signatures.exceptions import describe_exception
from tests.support.failure_output import assert_one_signature_a_group

NO_KERNEL = "The operator 'aten::{}' is not {} implemented for the MPS device."
INTERNAL = 'x.dim() == 2 INTERNAL ASSERT FAILED at "{}":{}, please report a bug to PyTorch. Bad rank'
WORKER = "Caught {0} in DataLoader worker process 0.\nOriginal Traceback (most recent call last):\n{0}: {1}\n"

# A family, and then exceptions that are one failure.
GROUPS = [
    ("assertion", ["AssertionError: "]),
    (
        "assertion",
        [
            "AssertionError: tensor([[1., nan],\n        [3., 4.]], device='mps:0')",
            "AssertionError: tensor(-2, dtype=torch.int32)",
            "AssertionError: tensor([], size=(3, 0))",
        ],
    ),
    (
        "assertion",
        [
            "AssertionError: Tensor-likes are not close!\n\nMismatched elements: 3 / 24 (12.5%)",
            "AssertionError: Tensor-likes are not equal!\n\nMismatched elements: 1 / 2 (50.0%)",
            "AssertionError: Scalars are not close!\n\nExpected 1.0 but got 2.0.",
        ],
    ),
    ("assertion", ["AssertionError: MPS backend out of memory"]),
    (
        "assertion",
        [
            "AssertionError: off by 1.5e-03 for torch.float16 with shape torch.Size([2, 3]) on mps:0",
            "AssertionError: off by nan for torch.bool with shape torch.Size([]) on mps",
            "AssertionError: off by -7 for torch.long with shape (4,) on mps",
        ],
    ),
    (
        "exception",
        [
            "FileNotFoundError: [Errno 2] No such file or directory: '/Users/a b/tmpk3_x/w.pt'",
            "FileNotFoundError: [Errno 2] No such file or directory: 'data/w.pt'",
        ],
    ),
    (
        "exception",
        [
            "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)",
            "RuntimeError: mat1 and mat2 shapes cannot be multiplied (128x1 and 64x64)",
        ],
    ),
    (
        "exception",
        [
            "RuntimeError: expected scalar type Half but found Float",
            "RuntimeError: expected scalar type c10::BFloat16 but found long int",
        ],
    ),
    ("exception", ["RuntimeError: log2 failed"]),
    ("exception", ["RuntimeError: log10 failed"]),
    ("exception", ["ValueError: log10 failed", f"ValueError: {WORKER.format('ValueError', 'log10 failed')}"]),
    ("exception", ["AttributeError: 'NoneType' object has no attribute 'shape'"]),
    ("missing-api", ["AttributeError: module 'torch' has no attribute 'vmap'"]),
    ("missing-api", ["TypeError: sort() got an unexpected keyword argument 'stable'"]),
    (
        "not-implemented",
        [
            f"NotImplementedError: {NO_KERNEL.format('grid_sampler_2d', 'current')}",
            f"NotImplementedError: {NO_KERNEL.format('grid_sampler_2d', 'currently')} If you want this op",
            "RuntimeError: Could not run 'aten::grid_sampler_2d' with arguments from the 'MPS' backend.",
        ],
    ),
    ("not-implemented", [f"NotImplementedError: {NO_KERNEL.format('grid_sampler_3d', 'currently')}"]),
    (
        "not-implemented",
        [
            "RuntimeError: \"erf_cpu\" not implemented for 'Long'",
            "NotImplementedError: \"erf_cpu\" not implemented for 'ComplexFloat'",
        ],
    ),
    ("not-implemented", ["RuntimeError: MPS does not support cumsum op with int64 input"]),
    (
        "float64",
        [
            "TypeError: Cannot convert a MPS Tensor to float64 dtype",
            "TypeError: Cannot convert a float64 Tensor to MPS as the MPS framework doesn't support float64.",
        ],
    ),
    (
        "internal-assert",
        [f"RuntimeError: {INTERNAL.format(*where)}" for where in [("/a b/c.mm", 5), ("../aten/c.mm", 730)]],
    ),
    ("mps-unavailable", ["RuntimeError: PyTorch is not linked with support for mps devices"]),
    ("out-of-memory", ["MemoryError: ", "RuntimeError: std::bad_alloc"]),
    (
        "out-of-memory",
        ["RuntimeError: Invalid buffer size: 37.25 GB", "RuntimeError: MPS backend out of memory"],
    ),
    (
        "out-of-memory",
        [
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
            "RuntimeError: CUDA error: out of memory",
        ],
    ),
    (
        "cuda-error",
        [
            "RuntimeError: CUDA error: an illegal memory access was encountered\nFor debugging consider",
            "AcceleratorError: CUDA error: an illegal memory access was encountered\nSearch for",
        ],
    ),
]


def describe(printed):
    return describe_exception(*printed.split(": ", 1))


@pytest.mark.parametrize(("family", "exceptions"), GROUPS)
def test_family(family, exceptions):
    assert {describe(printed).family for printed in exceptions} == {family}


def test_one_failure_has_one_signature():
    assert_one_signature_a_group(
        (number, describe(printed).signature) for number, (_, group) in enumerate(GROUPS) for printed in group
    )


def test_message_keeps_the_detail():
    printed = "RuntimeError: size 3 of /tmp/w.pt is not float16"
    assert describe(printed).message == printed
    assert describe(printed).signature == "RuntimeError: size N of <path> is not <dtype>"


@given(st.recursive(st.integers() | st.floats(), lambda inner: st.lists(inner) | st.tuples(inner, inner)))
def test_values_never_show(value):
    assert describe(f"AssertionError: got {value} instead").signature == "AssertionError: got N instead"
