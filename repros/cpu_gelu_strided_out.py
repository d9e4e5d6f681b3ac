# /// script
# [tool.mpsrepro]
# title = "gelu ignores the strides of out="
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch
import torch.nn.functional as F

x = torch.linspace(-2, 2, 20).reshape(4, 5)
out = torch.zeros(5, 4).t()
F.gelu(x, out=out)
assert torch.allclose(out, F.gelu(x))
