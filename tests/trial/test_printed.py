import pytest

from mpsrepro.data.repro import Repro
from mpsrepro.trial.verdict.printed import first_difference, is_repeatable


@pytest.mark.parametrize(
    ("source", "repeats"),
    [
        ("import os, torch\nos.environ['A'] = '1'\nprint(torch.nn.ReLU().eval()(torch.ones(1)))", True),
        ("def f(x: torch.Tensor): ...\ntorch.manual_seed(0)", True),
        ("import os\nprint(os.getpid())", False),
        ("from time import time", False),
        ("import numpy as np\nnp.random.rand()", False),
        ("from numpy.random import rand", False),
        ("print(torch.FloatTensor(3))", False),
        ("print(x.data_ptr())", False),
        ("print(torch.mps.current_allocated_memory())", False),
        ("print({'a', 'b'})", False),
        ("import mine", False),
    ],
)
def test_which_snippets_must_print_the_same(source, repeats):
    assert is_repeatable(Repro(name="snippet", source=source)) == repeats


@pytest.mark.parametrize(
    ("one", "other", "differs"),
    [
        ("tensor([1.0000, 2.5000])", "tensor([1.0001, 2.4999])", False),
        ("max error 0.0", "max error 1.19e-07", False),
        ("grad_fn=<ViewBackward0>", "grad_fn=<UnsafeViewBackward1>", False),
        ("<object at 0x7f12e4>", "<object at 0x55e401>", False),
        ("tensor([0., 0.])", "tensor([1., 2.])", True),
        ("1000001", "1000002", True),
        ("True", "False", True),
        ("loss nan", "loss 0.25", True),
    ],
)
def test_only_more_than_rounding_counts(one, other, differs):
    assert first_difference(one, other) == ((one, other) if differs else None)
