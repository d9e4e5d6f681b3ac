"""Findings in the user's terms: the module, the pass, the training step and the parameter."""

import textwrap

import pytest
from rich.console import Console

from mpsrepro.builds.spec import resolve_build
from mpsrepro.cli.render.outcome import render_outcome
from mpsrepro.data.build import Sources
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Trial
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.text.markdown import Markdown
from mpsrepro.report.text.symptoms import in_the_program
from mpsrepro.trial.runner import LocalRunner
from tests.support.watching import WITHOUT_DYNAMO

PREAMBLE = """\
import copy, gc, weakref, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
    def forward(self, x):
        return self.function(x)
class Net(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), each) for each in (nn.ReLU(), last))
    def forward(self, x):
        for block in self.blocks:
            x = block(x)  # in forward
        return x
    def generate(self, x):
        return self.blocks[1](x)
x = torch.rand(3, 4, device="mps")
wrong = Apply(lambda x: x.t().clamp(-9, 9))
"""
OPTIMISER = (
    WITHOUT_DYNAMO
    + """\
net = Net(nn.ReLU()).to("mps")
weight = net.blocks[1][0].weight
weight.data = weight.data.t().contiguous().t()
"""
)
TRAIN = """
for _ in range(3):
    net(x).sum().add(weight.sum()).backward()
    optimiser.step()
"""
SOURCES = {
    "forward": 'Net(wrong).to("mps")(x)',
    "crash": 'Net(Apply(lambda x: x.int()[:, ::2].cumsum(0))).to("mps")(x)',
    "error": 'Net(Apply(torch.lgamma)).to("mps")(x)',
    "method_of_a_copy": 'copy.deepcopy(Net(wrong)).to("mps").generate(x)',
    "unregistered": 'Net(Apply(lambda x: wrong(x))).to("mps")(x)',
    "shared": """
        class Two(nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = nn.Sequential(wrong), nn.Sequential(wrong)
            def forward(self, x):
                return self.second(x)
        Two()(x)""",
    "model_itself": "wrong(x)",
    "no_module": "x.t().clamp(-9, 9)",
    "backward": 'y = Net(nn.Softplus(beta=3)).to("mps")(x)  # forward call\ny.sum().backward()',
    "checkpointed": """
        y = checkpoint(Net(nn.Softplus(beta=3)).to("mps"), x, use_reentrant=False)  # forward call
        y.sum().backward()""",
    "backward_alone": """
        y = nn.functional.softplus(x.requires_grad_(), beta=3)  # forward call
        y[0].sum().backward()""",
    "called_twice": """
        soft, x = nn.Sequential(nn.Softplus(beta=3)), x.requires_grad_()
        unused = soft(x)
        y = soft(x)  # forward call
        y.sum().backward()""",
    "called_in_two_places": """
        class Twice(nn.Module):
            def __init__(self):
                super().__init__()
                self.soft = nn.Sequential(nn.Softplus(beta=3))
            def forward(self, x):
                unused = self.soft(x * 2)
                return self.soft(x)  # forward call
        Twice()(x.requires_grad_()).sum().backward()""",
    "twin_layers": """
        net = nn.ModuleDict({name: nn.Softplus(beta=3) for name in ("first", "second", "third")})
        [layer(x.requires_grad_()) for layer in net.values()][1].sum().backward()""",
    "optimiser": OPTIMISER + "optimiser = torch.optim.AdamW(net.parameters())" + TRAIN,
    "foreach": OPTIMISER + "optimiser = torch.optim.AdamW(net.parameters(), foreach=True)" + TRAIN,
    "loose_parameter": OPTIMISER
    + 'weight = nn.Parameter(torch.rand(3, 4, device="mps").t())\n'
    + "optimiser = torch.optim.AdamW([net.blocks[0][0].bias, weight])"
    + TRAIN,
    "third_step": OPTIMISER
    + textwrap.dedent("""
        optimiser = torch.optim.SGD(net.parameters(), 0.1)
        for step in range(4):
            if step == 2:
                net.blocks[1][1] = nn.Softplus(beta=3)
            optimiser.step(lambda: net(x).sum().backward())"""),
    "unchanged": """
        net = Net(nn.ReLU()).to("mps")
        y = net(x)
        y.sum().backward()
        assert not any(each._forward_hooks or each._forward_pre_hooks for each in net.modules())
        assert not nn.modules.module._global_forward_hooks and not nn.modules.module._global_forward_pre_hooks
        gc.disable()
        gone = weakref.ref(net), weakref.ref(y)
        del net, y
        assert [each() for each in gone] == [None, None]""",
    "transformers": """
        from transformers import LlamaConfig, LlamaForCausalLM
        config = LlamaConfig(
            vocab_size=32, hidden_size=16, intermediate_size=24, num_hidden_layers=3, num_attention_heads=2
        )
        model = LlamaForCausalLM(config).to("mps")
        layer = model.model.layers[1].mlp.down_proj
        layer.register_forward_pre_hook(lambda _, args: args[0].mT.contiguous().mT)
        model(torch.tensor([[1, 2, 3]], device="mps"))""",
}


def source_of(name):
    return PREAMBLE + textwrap.dedent(SOURCES[name]).strip() + "\n"


@pytest.fixture(scope="module")
def outcome_of(standin, tmp_path_factory):
    faults = ("clamp_strided", "unary_abort", "missing_kernel", "softplus_gradient", "mm_transposed_input")
    with pytest.MonkeyPatch.context() as patch, LocalRunner(1) as runner:
        patch.setenv("MPSREPRO_HOME", str(tmp_path_factory.mktemp("store")))
        build = resolve_build(str(standin(*faults, "addcmul_skipped")), Sources())
        known = {}

        def outcome(name):
            if name not in known:
                repro = Repro(name=f"{name}.py", source=source_of(name))
                (reply,) = runner([Trial(repro=repro, build=build, options=Options(watch="only"))])
                known[name] = reply.outcome
            return known[name]

        yield outcome


@pytest.mark.parametrize(
    ("name", "verdict", "module", "phase"),
    [
        ("forward", "mismatch", "blocks.1.1", "forward"),
        ("crash", "crash", "blocks.1.1", "forward"),
        ("error", "error", "blocks.1.1", "forward"),
        ("method_of_a_copy", "mismatch", "blocks.1.1", "forward"),
        ("unregistered", "mismatch", "blocks.1.1", "forward"),
        ("shared", "mismatch", "second.0", "forward"),
        ("model_itself", "mismatch", "Apply", "forward"),
        ("backward", "mismatch", "blocks.1.1", "backward"),
        ("checkpointed", "mismatch", "blocks.1.1", "backward"),
        ("backward_alone", "mismatch", None, "backward"),
        ("twin_layers", "mismatch", "second", "backward"),
        ("transformers", "mismatch", "model.layers.1.mlp.down_proj", "forward"),
    ],
)
def test_the_module_and_the_pass_are_named(outcome_of, name, verdict, module, phase):
    outcome = outcome_of(name)
    assert (outcome.verdict, outcome.to_json()["module"]) == (verdict, module), outcome.stderr
    assert (outcome.finding.in_model.phase, outcome.finding.in_model.step) == (phase, None)


def test_an_op_outside_any_model_has_no_module(outcome_of):
    outcome = outcome_of("no_module")
    assert (outcome.verdict, outcome.to_json()["module"], outcome.finding.in_model) == (
        "mismatch",
        None,
        None,
    )


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        *((name, "# in forward") for name in ("backward", "checkpointed")),
        *((name, "# forward call") for name in ("backward_alone", "called_twice", "called_in_two_places")),
    ],
)
def test_a_backward_op_has_the_line_of_its_forward_call(outcome_of, name, mark):
    outcome, lines = outcome_of(name), source_of(name).splitlines()
    assert mark in lines[outcome.finding.in_model.forward_line - 1]
    assert "backward()" in lines[outcome.line - 1]


@pytest.mark.parametrize(
    ("name", "module", "parameter"),
    [
        ("optimiser", "blocks.1.0", "blocks.1.0.weight"),
        ("foreach", "blocks.1.0", "blocks.1.0.weight"),
        ("loose_parameter", None, "param_groups[0]['params'][1]"),
    ],
)
def test_an_optimisers_op_has_its_parameter(outcome_of, name, module, parameter):
    outcome = outcome_of(name)
    place = outcome.finding.in_model
    assert "addcmul_" in outcome.op.name
    assert (outcome.module, place.phase, place.parameter, place.step) == (module, "optimizer", parameter, 1)


def test_steps_are_counted_even_within_a_closure(outcome_of):
    place = outcome_of("third_step").finding.in_model
    assert (place.module, place.phase, place.step) == ("blocks.1.1", "backward", 3)


def test_naming_adds_no_hook_and_keeps_nothing_alive(outcome_of):
    assert outcome_of("unchanged").verdict == "pass", outcome_of("unchanged").stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("optimiser", ["blocks.1.0 of Net", "for the parameter blocks.1.0.weight, at training step 1"]),
        ("backward", ["blocks.1.1 (Softplus) of Net", "in the backward pass", "line 16"]),
    ],
)
def test_the_terminal_and_the_report_say_it(outcome_of, name, words):
    console = Console(width=200, record=True)
    console.print(render_outcome(outcome_of(name)))
    reported = in_the_program(outcome_of(name), Markdown(Redactor({}, []), 1000))
    for text in (console.export_text(), reported.replace("`", "")):
        assert [each for each in words if each not in text] == []
