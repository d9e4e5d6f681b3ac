"""Written scripts are run here on the CPU, with `torch.op` standing for the op."""

import tempfile
import unittest

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mpsrepro.opcall.writer import write_pasteable, write_script, write_test_body
from mpsrepro.probe.protocol.layouts import LAYOUTS
from tests.support.op_calls import call_of, operand, script_of


def assert_equal(actual, expected):
    assert torch.equal(actual, expected), "not close"


@pytest.fixture
def run(tmp_path, monkeypatch):
    # The real one spends seconds on its first call's imports.
    monkeypatch.setattr(torch.testing, "assert_close", assert_equal)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run_text(text, op):
        monkeypatch.setattr(torch, "op", op, raising=False)
        for name, content in text.files.items():
            (tmp_path / name).write_bytes(content)
        exec(text.source, {"__file__": str(tmp_path / "reduced.py")})

    return run_text


def with_values(count):
    data = np.random.default_rng(0).random(count, dtype="float32")
    return script_of(call_of("op", operand(count, fill="data", data=data)), device="cpu", check="result")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shape=st.lists(st.integers(1, 4), max_size=4),
    layout=st.sampled_from([name for name in LAYOUTS if name != "expanded"]),
    dtype=st.sampled_from(["float32", "float16", "int16", "bool"]),
    values=st.lists(st.sampled_from([0, 0, 1, -3.25, 0.1, 1e4]), min_size=1, max_size=5),
    write=st.sampled_from([write_script, write_pasteable]),
)
def test_the_op_gets_the_very_values_and_strides(run, shape, layout, dtype, values, write):
    data = np.resize(values, shape).astype(dtype)
    tensor, got = operand(*shape, dtype=dtype, layout=layout, fill="data", data=data), []
    run(write(script_of(call_of("op", tensor), device="cpu")), got.append)
    np.testing.assert_array_equal(got[0].numpy(), data, strict=True)
    assert got[0].storage_offset() == tensor.view.offset
    assert all(n == 1 or a == b for n, a, b in zip(shape, got[0].stride(), tensor.view.stride, strict=True))


def test_a_script_passes_with_a_sound_op_and_fails_with_one_that_ignores_strides(run):
    tensor = operand(2, 3, layout="transposed", fill="arange")
    text = write_script(script_of(call_of("op", tensor), device="cpu", check="result"))
    run(text, torch.neg)
    with pytest.raises(AssertionError, match="not close"):
        run(text, lambda x: -x.as_strided((2, 3), (3, 1)))


def test_a_script_notices_an_input_that_was_changed(run):
    text = write_script(script_of(call_of("op", operand(3)), device="cpu", check="input", subject=0))
    run(text, torch.neg)
    with pytest.raises(AssertionError, match="not close"):
        run(text, torch.neg_)


def test_a_crash_needs_only_the_call_and_a_wait():
    script = script_of(call_of("cumsum", operand(2, dtype="int32", layout="stepped", fill="ones")))
    assert write_script(script).source == (
        'import torch\n\nx = torch.ones(4, dtype=torch.int32, device="mps")[::2]\ntorch.cumsum(x).cpu()\n'
    )
    assert write_script(script.but(waits=True, repeats=200)).body.endswith(
        "for _ in range(200):\n    torch.cumsum(x)\n    torch.mps.synchronize()\n"
    )


def test_many_values_go_in_a_file_and_are_pasted_only_while_they_fit():
    assert list(map(len, write_script(with_values(100)).files.values())) == [400]
    assert write_pasteable(with_values(100)).files == {}
    assert write_pasteable(with_values(20_000)) is None
    assert write_test_body(with_values(100)) is None


def test_the_test_body_compares_through_the_test_case(monkeypatch):
    results = iter([1, 2])
    monkeypatch.setattr(torch, "op", lambda x: next(results), raising=False)
    body = write_test_body(with_values(2).but(equal_nan=True))
    with pytest.raises(AssertionError, match="2 != 1"):
        exec(body, {"torch": torch, "self": unittest.TestCase()})
