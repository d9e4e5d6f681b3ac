# /// script
# [tool.mpsrepro]
# title = "fractional_max_pool2d ignores the strides of out="
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

x = torch.arange(25.0).reshape(1, 1, 5, 5)
arguments = (x, [2, 2], [2, 2], torch.zeros(1, 1, 2))
out = torch.zeros(1, 1, 2, 2).transpose(2, 3)
indices = torch.zeros(1, 1, 2, 2, dtype=torch.int64)
torch.ops.aten.fractional_max_pool2d.output(*arguments, output=out, indices=indices)
assert torch.equal(out, torch.ops.aten.fractional_max_pool2d(*arguments)[0])
