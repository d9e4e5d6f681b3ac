"""What is written for a layout must give that very layout."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsrepro.opcall.script import Operand
from mpsrepro.opcall.values import create
from mpsrepro.opcall.views import on_one_base, spell_dense_copy, spell_view
from mpsrepro.probe.protocol.layouts import LAYOUTS, view_of

shapes = st.lists(st.integers(1, 5), max_size=4)


@st.composite
def arbitrary(draw):
    shape = draw(shapes)
    stride = [draw(st.integers(0, 12)) for _ in shape]
    return shape, stride, draw(st.integers(0, 9))


@st.composite
def sliced(draw):
    shape = draw(st.lists(st.integers(4, 7), min_size=1, max_size=4))
    tensor = torch.empty(shape).permute(draw(st.permutations(range(len(shape)))))
    tensor = tensor[tuple(slice(draw(st.integers(0, 1)), None, draw(st.integers(1, 2))) for _ in shape)]
    return list(tensor.shape), list(tensor.stride()), tensor.storage_offset()


def built(geometries, memory):
    """Tensors on one base, made from the text that a script would have."""
    views = [view_of(*geometry) for geometry in geometries]
    wanted = [memory.as_strided(*geometry) for geometry in geometries]
    operands = [
        Operand(key=key, storage=0, dtype="float32", view=view, fill="data", data=tensor.numpy())
        for key, (view, tensor) in enumerate(zip(views, wanted, strict=True))
    ]
    views = on_one_base(views)
    creation = create(operands, views, None, str)
    if creation.files:
        creation = create([Operand(key=0, storage=0, dtype="float32", view=views[0])], views[:1], None, str)
        wanted = [torch.ones_like(tensor) for tensor in wanted]
    scope = {"torch": torch}
    exec("\n".join([f"x = {creation.expression}", *(f"x{each}" for each in creation.assignments)]), scope)
    return [eval(f"x{spell_view(view)}", scope) for view in views], wanted


@settings(max_examples=150)
@given(st.lists(arbitrary() | sliced(), min_size=1, max_size=2))
def test_geometry_values_and_aliasing_survive_being_written(geometries):
    tensors, wanted = built(geometries, torch.arange(1.0, 3000))
    for tensor, values, (shape, stride, offset) in zip(tensors, wanted, geometries, strict=True):
        assert (list(tensor.shape), tensor.storage_offset()) == (shape, offset)
        assert all(n == 1 or a == b for n, a, b in zip(shape, tensor.stride(), stride, strict=True))
        assert torch.equal(tensor, values)


@given(sliced())
def test_what_slicing_made_is_never_spelt_with_as_strided(geometry):
    assert "as_strided" not in spell_view(view_of(*geometry))


@given(arbitrary())
def test_the_reference_gets_a_row_major_copy(geometry):
    x = torch.arange(3000.0).as_strided(*geometry)
    copy = eval(f"x{spell_dense_copy(view_of(*geometry), must_copy=True)}", {"x": x, "torch": torch})
    assert (copy.stride(), copy.storage_offset()) == (torch.empty(x.shape).stride(), 0)
    assert not np.shares_memory(copy.numpy(), x.numpy())


def test_each_layout_is_known_again_by_its_strides_and_spelt_plainly():
    spelt = {}
    for name, make in LAYOUTS.items():
        view = make((2, 3, 4, 5))
        seen = view_of(view.shape, view.stride, view.offset)
        assert seen.traits == (() if name == "contiguous" else (name,))
        spelt[name] = spell_view(seen)
    assert spelt == {
        "contiguous": "",
        "transposed": ".transpose(2, 3)",
        "stepped": "[:, :, :, ::2]",
        "expanded": ".expand(2, 3, 4, 5)",
        "offset": "[1:]",
        "channels-last": "",
    }
