# /// script
# [tool.mpsrepro]
# title = "linear refuses a transposed out="
# expect = "error"
# affected = "2.13.0"
# ///
import torch
import torch.nn.functional as F

x, weight = torch.arange(8.0).reshape(2, 2, 2), torch.eye(2)
out = torch.zeros(2, 2, 2).transpose(1, 2)
F.linear(x, weight, out=out)
assert torch.equal(out, x)
