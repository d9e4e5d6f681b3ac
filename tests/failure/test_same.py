import itertools

import pytest
from msgspec.structs import replace

from mpsrepro.data.outcome import Frame, Op, Outcome
from mpsrepro.failure.same import same_failure
from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import recognise


def raised(name, text, verdict="error"):
    found = describe_exception(name, text)
    return Outcome(
        repro="a", verdict=verdict, line=5, exception=name, family=found.family, signature=found.signature
    )


def died(signal, output):
    found = recognise(output)
    return Outcome(
        repro="a", verdict="crash", line=5, signal=signal, family=found.family, signature=found.signature
    )


def in_op(outcome, name):
    return replace(outcome, op=Op(name=name))


def at(outcome, line):
    return replace(outcome, line=line)


ERROR = raised("RuntimeError", "could not create a primitive")
REWORDED = raised("RuntimeError", "oneDNN failed to make a convolution")
NO_KERNEL = raised("RuntimeError", "\"conv\" not implemented for 'Half'")
NO_API = raised("AttributeError", "module 'torch' has no attribute 'vmap'")
WRONG = raised("AssertionError", "tensor([1.])", "mismatch")
NOT_CLOSE = raised("AssertionError", "Tensor-likes are not close!", "mismatch")
SEGFAULT = died("SIGSEGV", "Fatal Python error: Segmentation fault")
HEAP = died("SIGABRT", "free(): invalid pointer")
METAL = died("SIGABRT", "MPSNDArray.mm:1: failed assertion `buffer is not large enough'")
MLIR = died("SIGABRT", "error: 'mps.add' op requires the same element type")
SILENT = Outcome(repro="a", verdict="crash", line=5, signal="SIGABRT", family="signal", signature="SIGABRT")
BLAMED = replace(
    at(in_op(ERROR, "aten.cat.out"), 3), stack=(Frame(file="a.py", line=5, function="<module>"),)
)
HANG = Outcome(repro="a", verdict="timeout", line=5, signature="timeout")
FULL = raised("RuntimeError", "MPS backend out of memory", "memory")

# Two outcomes, whether they are the same for one script, and whether they are for two.
PAIRS = {
    "wording drifts": (ERROR, REWORDED, True, False),
    "class is split off": (ERROR, raised("AcceleratorError", "no primitive"), True, False),
    "another class": (ERROR, raised("IndexError", "could not create a primitive"), False, False),
    "another line": (ERROR, at(ERROR, 6), False, True),
    "no line, same words": (ERROR, at(ERROR, None), True, True),
    "no line, other words": (ERROR, at(REWORDED, None), False, False),
    "missing kernel": (ERROR, NO_KERNEL, False, False),
    "another missing kernel": (
        NO_KERNEL,
        raised("RuntimeError", '"mm" not implemented for \''),
        False,
        False,
    ),
    "missing API": (ERROR, NO_API, False, False),
    "another missing API": (NO_API, raised("AttributeError", "'Tensor' has no attribute 'x'"), False, False),
    "another verdict": (ERROR, WRONG, False, False),
    "op known on one side": (in_op(ERROR, "aten.add.Tensor"), ERROR, True, True),
    "another overload": (in_op(METAL, "aten.add.out"), in_op(METAL, "aten.add_.Tensor"), True, True),
    "another op": (in_op(METAL, "aten.exp.default"), in_op(METAL, "aten.cumsum.default"), False, False),
    "one op, checked otherwise": (in_op(WRONG, "aten.cat.out"), in_op(NOT_CLOSE, "aten.cat.out"), True, True),
    "another assertion": (WRONG, NOT_CLOSE, True, False),
    "a stray write's two ends": (SEGFAULT, HEAP, True, True),
    "silent abort": (SEGFAULT, SILENT, True, False),
    "another signal": (SEGFAULT, replace(SILENT, signal="SIGFPE", signature="SIGFPE"), False, False),
    "only one build can be watched": (BLAMED, ERROR, True, True),
    "unwatched, and raised elsewhere": (BLAMED, at(ERROR, 6), False, True),
    "segfault elsewhere": (SEGFAULT, at(SEGFAULT, 6), False, True),
    "corruption noticed later": (HEAP, at(HEAP, 6), True, True),
    "segfault and assertion": (SEGFAULT, METAL, False, False),
    "two diagnoses": (MLIR, METAL, False, False),
    "one diagnosis, two signals": (MLIR, replace(MLIR, signal="SIGSEGV"), True, True),
    "hang elsewhere": (HANG, at(HANG, 6), False, True),
    "memory runs out elsewhere": (FULL, at(FULL, 6), True, True),
}


@pytest.mark.parametrize(("a", "b", "for_one_script", "for_two"), PAIRS.values(), ids=PAIRS)
def test_pairs(a, b, for_one_script, for_two):
    assert same_failure(a, b) == for_one_script
    assert same_failure(a, b, same_source=False) == for_two


@pytest.mark.parametrize("same_source", [True, False])
def test_is_reflexive_and_symmetric(same_source):
    outcomes = [outcome for pair in PAIRS.values() for outcome in pair[:2]]
    assert all(same_failure(a, a, same_source=same_source) for a in outcomes)
    for a, b in itertools.combinations(outcomes, 2):
        assert same_failure(a, b, same_source=same_source) == same_failure(b, a, same_source=same_source)


@pytest.mark.parametrize("verdict", ["pass", "skip"])
def test_what_did_not_fail_is_no_failure(verdict):
    outcome = Outcome(repro="a", verdict=verdict)
    assert not same_failure(outcome, outcome)
