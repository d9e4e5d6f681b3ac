import math

import pytest

from mpsrepro.common.errors import ProtocolError
from mpsrepro.opcall.description import decode_call
from tests.support.op_calls import described_call, described_tensor


def test_tensors_are_numbered_in_the_order_of_the_ops_inputs():
    first, second = described_tensor([2, 3], [1, 2]), described_tensor([4], [2], "int32", offset=1)
    sparse = described_tensor([5], None, offset=None, storage=None)
    half = {"type": "dtype", "name": "float16"}
    call = decode_call(described_call("cat", [first, second], -1, "mean", None, dtype=half, out=sparse))
    assert call.text == 'aten.cat.default([#1, #2], -1, "mean", None, dtype=float16, out=#3)'
    assert list(map(str, call.op.inputs)) == [
        "float32 [2, 3], stride [1, 2], offset 0",
        "int32 [4], stride [2], offset 1",
        "float32 [5]",
    ]


def test_numbers_that_json_lacks_are_decoded():
    low = {"type": "float", "value": "-inf"}
    call = decode_call(described_call("full", [low], {"type": "complex", "real": 1, "imag": low}))
    assert call.args == [[-math.inf], complex(1, -math.inf)]


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"type": "unheard-of"},
        {"type": "float", "value": "many"},
        {"type": "dtype", "name": "float32; print(1)"},
        {"type": "device", "name": "mps\n"},
        described_tensor([-1], [1]),
        [described_tensor([1], [1], "float32)")],
    ],
)
def test_a_malformed_argument_never_reaches_a_script(value):
    with pytest.raises(ProtocolError):
        decode_call(described_call("exp", value))
