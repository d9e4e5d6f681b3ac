"""What sampling must still find in a long run, and attention with dropout."""

import pytest

from tests.support.watching import Snippet, run_all

# Its first lines make so many kinds of call that it is no snippet.
LONG = """
for n in range(1, 9):
    for name in "abs neg sin exp tanh ceil floor round trunc sign relu sigmoid clone".split():
        for dtype in (torch.float32, torch.float16):
            getattr(torch, name)(x.new_ones([1] * (n % 4) + [n], dtype=dtype))
for _ in range(600):
    x + 1
class Layer(torch.nn.Module):
    def forward(self, y):
        return {}  # <-
layer, y = Layer(), torch.full({}, 0.5, device="mps", requires_grad={})
for step in range(100):
    layer(y)
"""
ATTENTION = """
q, k, v = (torch.randn(2, 3, n, 8).to("mps").requires_grad_() for n in (20, 30, 30))
rate, is_causal = {}, {}
bias = None if is_causal else torch.randn(2, 3, 20, 30).to("mps")
y = torch.ops.aten._scaled_dot_product_efficient_attention(q, k, v, bias, True, rate, is_causal)[0]  {}
(y * y).sum().backward()  {}
"""
SCATTERED = "y.uniform_().t() @ y[:, :2] if step < 20 else None"
FUSED = "aten._scaled_dot_product_efficient_attention"
SNIPPETS = {
    "wrong": Snippet("mismatch", "aten.asinh.default", LONG.format("y.asinh()", [4], False)),
    "large": Snippet("mismatch", "aten.sinc.default", LONG.format("y.sinc()", [600, 1000], False)),
    "one_nan": Snippet("mismatch", "aten.atanh.default", LONG.format("y.atanh()", [4], False)),
    "nan_in_place": Snippet("mismatch", "aten.cos_.default", LONG.format("y.cos_()", [4], False)),
    "abort": Snippet("crash", "aten.erf.default", LONG.format("y.erf()", [4], True)),
    "sound": Snippet("pass", None, LONG.format("y.atan()", [600, 1000], False).replace("# <-", "")),
    "scattered": Snippet("pass", None, LONG.format(SCATTERED, [9000, 1000], False).replace("# <-", "")),
    "dropout": Snippet("pass", None, ATTENTION.format(0.3, True, "", "")),
    "drops_nothing": Snippet("mismatch", f"{FUSED}.default", ATTENTION.format(0.5, False, "# <-", "")),
    "not_scaled": Snippet("mismatch", f"{FUSED}.default", ATTENTION.format(0.25, False, "# <-", "")),
    "other_mask": Snippet(
        "mismatch", f"{FUSED}_backward.default", ATTENTION.format(0.125, False, "", "# <-")
    ),
}


@pytest.fixture(scope="module")
def build(standin):
    return standin("late_faults", "fused_dropout")


@pytest.fixture(scope="module")
def outcomes(module_cli, build):
    return run_all(module_cli, SNIPPETS, "--watch-once", "--torch", build)


@pytest.mark.parametrize("name", SNIPPETS)
def test_verdict_op_and_line(outcomes, name):
    outcome, snippet = outcomes[name], SNIPPETS[name]
    op = outcome["op"] and outcome["op"]["name"]
    assert (outcome["verdict"], op, outcome["line"]) == (snippet.verdict, snippet.op, snippet.line)


@pytest.mark.parametrize("name", ["wrong", "large", "one_nan", "nan_in_place", "abort"])
def test_a_late_fault_has_its_module(outcomes, name):
    assert outcomes[name]["module"] == "Layer"


def test_a_pass_says_how_much_was_compared(outcomes):
    coverage, message = outcomes["sound"]["coverage"], outcomes["sound"]["message"]
    assert 0 < coverage["compared_in_part"] < 20 and coverage["sampled_out"] > 80 and coverage["kinds"] > 50
    assert f"({coverage['compared_in_part']} of them in part)" in message and "--watch-all" in message


def test_pieces_that_lie_all_over_a_large_tensor_are_compared(outcomes):
    coverage = outcomes["scattered"]["coverage"]
    assert coverage["compared_in_part"] >= 4
    assert not coverage["not_compared"]


def test_a_finding_in_a_piece_says_so(outcomes):
    assert outcomes["large"]["message"].endswith("in the part that was compared")


def test_attention_with_dropout_is_compared(outcomes):
    assert outcomes["dropout"]["coverage"]["not_compared"] == {}
    assert "drops 0% of its weights, where it should drop 50%" in outcomes["drops_nothing"]["message"]
    assert outcomes["not_scaled"]["findings"][0]["kind"] == "dropout"


def test_an_option_compares_every_call(cli, build):
    outcome = run_all(cli, {"all": SNIPPETS["sound"]}, "--watch-once", "--watch-all", "--torch", build)["all"]
    assert (outcome["coverage"]["sampled_out"], outcome["coverage"]["compared_in_part"]) == (0, 0)
    assert outcome["coverage"]["compared"] > 1000 and "--watch-all" not in outcome["message"]
