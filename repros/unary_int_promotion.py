# /// script
# [tool.mpsrepro]
# title = "floating-point unary ops do not promote integer and bool inputs"
# upstream = "https://github.com/pytorch/pytorch/pull/33322"
# expect = "error"
# affected = "on the CPU, 1.7.1; fixed in 1.8.0"
# ///
import torch

PROMOTING = [
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("exp", "expm1", "log", "log10", "log1p", "log2", "sqrt", "rsqrt"),
    *("erf", "erfc", "erfinv", "lgamma", "digamma", "sigmoid", "angle"),
]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOAT = torch.get_default_dtype()


def check(what, got, want):
    # torch.testing.assert_close is younger than the fix.
    assert got.dtype == want.dtype, f"{what} gave {got.dtype}, not {want.dtype}"
    assert torch.allclose(got.cpu(), want.cpu(), atol=1e-5, equal_nan=True), f"{what} gave wrong values"


def refuses(method):
    try:
        method()
    except RuntimeError:
        return True
    return False


for dtype in [*INTEGERS, torch.bool]:
    x = torch.tensor([0, 1, 2, 3], dtype=dtype, device="mps")
    for name in PROMOTING:
        op = getattr(torch, name)
        want = op(x.to(FLOAT))
        check(f"{name} of {dtype}", op(x), want)

        out = torch.zeros(4, dtype=FLOAT, device="mps")
        op(x, out=out)
        check(f"{name} of {dtype} with out=", out, want)

        if name != "angle":  # It has no in-place form.
            assert refuses(getattr(x.clone(), f"{name}_")), f"{name}_ accepted {dtype}"

for dtype in INTEGERS:
    x = torch.tensor([0, 1, 2, 3], dtype=dtype)
    check(f"abs of {dtype}", x.to("mps").abs(), x)
    check(f"neg of {dtype}", x.to("mps").neg(), 0 - x)
