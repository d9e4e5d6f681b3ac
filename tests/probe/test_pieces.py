"""A call that is compared in pieces is judged as it would be whole."""

import math
import random

import pytest
import torch

from mpsrepro.probe.compare import check, memory, pieces
from mpsrepro.probe.compare.call import Call
from mpsrepro.probe.compare.tolerance import Override

aten = torch.ops.aten


def rand(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(len(shape))) + 0.5


def lists():
    return [rand(9, 20), rand(3), rand(20, 9).t(), rand(30, 4)]


CALLS = {
    "broadcast": lambda: (aten.add.Tensor, rand(2, 1, 9), rand(30, 1)),
    "transposed": lambda: (aten.mul.Tensor, rand(20, 30).t(), rand(20)),
    "in place": lambda: (aten.sub_.Tensor, rand(30, 40)[:, ::2], rand(20)),
    "rows": lambda: (aten.addmm.default, rand(20), rand(4, 30).t(), rand(4, 20)),
    "columns": lambda: (aten.linear.default, rand(2, 3, 20), rand(30, 20), rand(30)),
    "square": lambda: (aten.addmm.default, rand(20, 20), rand(20, 20), rand(20, 20).t()),
    "batches": lambda: (aten.baddbmm.default, rand(9), rand(9, 9, 9), rand(9, 9, 9)),
    "softmax": lambda: (aten._softmax.default, rand(9, 9, 9), 1, False),
    "sum": lambda: (aten.sum.dim_IntList, rand(9, 9, 9), [1]),
    "sum, kept": lambda: (aten.sum.dim_IntList, rand(9, 9, 9), [0, -1], True),
    "layer norm": lambda: (aten.native_layer_norm.default, rand(9, 9, 9), [9], rand(9), rand(9), 1e-5),
    "convolution": lambda: (
        aten.convolution.default,
        *(rand(6, 6, 6), rand(6, 6, 3), rand(6), [1], [1], [1], False, [0], 1),
    ),
    "loss": lambda: (
        aten.nll_loss_backward.default,
        *(rand(20), rand(20, 20), torch.arange(20), rand(20), 0, -100, rand()),
    ),
    "foreach": lambda: (aten._foreach_mul.ScalarList, lists(), [1.5, 2.5, 3.5, 4.5]),
    "foreach in place": lambda: (aten._foreach_addcdiv_.Scalar, lists(), lists(), lists(), 0.5),
}
# Only a sample of these is cut.
SAMPLED = {
    **CALLS,
    "embedding": lambda: (aten.embedding.default, rand(9, 20), torch.arange(12).view(3, 4) % 9),
    "embedding's gradient": lambda: (
        aten.embedding_dense_backward.default,
        *(rand(3, 4, 20), torch.arange(12).view(3, 4) % 9, 10, 2, True),
    ),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    for name in ("ELEMENTS", "SAMPLE_ELEMENTS", "LEAST_ELEMENTS"):
        monkeypatch.setattr(pieces, name, 50)
    monkeypatch.setattr(memory, "_STRETCH_BYTES", 256)


def call_of(name):
    op, *args = SAMPLED[name]()
    return Call(op, args, {})


def judged(call, spoil):
    inputs, returned = check.read_inputs(call), call.run()
    results = call.results(returned)
    assert len(pieces.all_pieces(call, results)) > 3
    spoil(results)
    return results, check.judge(call, inputs, check.Ran(returned), Override())


@pytest.mark.parametrize("name", CALLS)
def test_a_right_result_passes(name):
    _, judgement = judged(call_of(name), lambda results: None)
    assert (judgement.finding, judgement.not_compared) == (None, None)


@pytest.mark.parametrize("name", CALLS)
def test_wrong_elements_are_counted_and_located_in_the_whole(name):
    which = 2 if "foreach" in name else 0

    def spoil(results):
        for corner in (0, -1):
            results[which][(corner,) * results[which].dim()] += 100

    results, judgement = judged(call_of(name), spoil)
    found, shape = judgement.finding, results[which].shape
    assert (found["result"] or 0, found["count"], found["total"]) == (which, 2, shape.numel())
    assert found["region"] == [(0, length) for length in shape]
    assert found["samples"][1]["index"] == [length - 1 for length in shape]


@pytest.mark.parametrize("error", [0, 100])
@pytest.mark.parametrize("name", SAMPLED)
def test_a_first_sample_has_the_last_element(name, error):
    call = call_of(name)
    sample = check.read_sample(call, pieces.some_pieces(call, random.Random(0), with_ends=True))
    returned = call.run()
    last = call.results(returned)[-1 if "foreach" in name else 0]
    last[(-1,) * last.dim()] += error
    judgement = check.read_results(call, sample, returned, Override())()
    assert (judgement.finding is not None, judgement.not_compared) == (bool(error), None)


@pytest.mark.parametrize("name", SAMPLED)
def test_the_piece_with_an_element_shows_that_it_is_wrong(name):
    which = 3 if "foreach" in name else 0
    shape = (first := call_of(name)).results(first.run())[which].shape
    for share in (0, 0.6, 0.99):
        call, index = call_of(name), [int(share * length) for length in shape]
        sample = check.read_sample(call, [pieces.piece_with(call, which, index)])
        returned = call.run()
        call.results(returned)[which][tuple(index)] += 100
        found = check.read_results(call, sample, returned, Override())().finding
        assert [each["index"] for each in found["samples"]] == [index]
        assert found["total"] < shape.numel()


@pytest.mark.parametrize(("last", "is_finite"), [(0, True), (math.nan, False)])
def test_pieces_that_are_only_counted_tell_whether_they_are_finite(last, is_finite):
    def spoil(results):
        results[0].zero_()[-1, -1] = last

    _, judgement = judged(call_of("rows"), spoil)
    assert (judgement.finding["non_finite"], judgement.is_finite) == (not is_finite, is_finite)


@pytest.mark.parametrize("seed", range(20))
def test_scattered_elements_are_read_in_short_stretches(seed, monkeypatch):
    lot, read = random.Random(seed), []
    part = rand(60, 4, 16)[lot.randrange(9) :, 1:, 3 : lot.randrange(4, 9)].permute(lot.sample(range(3), 3))
    monkeypatch.setattr(memory, "on_host", lambda tensor: read.append(memory.span(tensor)) or tensor)
    assert torch.equal(memory.gathered(part), part)
    assert max(end - start for start, end in read) <= 256


def test_every_sample_of_a_list_has_its_strided_entry():
    for seed in range(10):
        chosen = pieces.some_pieces(call_of("foreach in place"), random.Random(seed), with_ends=False)
        assert 2 in [piece.entry for piece in chosen]


def test_a_result_of_the_wrong_shape_is_not_cut():
    call = call_of("transposed")
    judgement = check.judge(call, check.read_inputs(call), check.Ran(call.run()[1:]), Override())
    assert judgement.finding["summary"] == "gives shape [29, 20] where the CPU gives [30, 20]"


def test_equal_is_never_cut_although_it_is_tagged_pointwise():
    call = Call(aten.equal.default, [rand(30, 20), rand(30, 20)], {})
    assert not call.schema.is_pointwise
    assert check.judge(call, check.read_inputs(call), check.Ran(call.run()), Override()).finding is None
