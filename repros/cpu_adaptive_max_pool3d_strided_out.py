# /// script
# [tool.mpsrepro]
# title = "adaptive_max_pool3d ignores the strides of out="
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch
import torch.nn.functional as F

x = torch.arange(64.0).reshape(1, 4, 4, 4)
out = torch.zeros(1, 2, 2, 2).transpose(2, 3)
indices = torch.zeros(1, 2, 2, 2, dtype=torch.int64)
torch.ops.aten.adaptive_max_pool3d.out(x, [2, 2, 2], out=out, indices=indices)
assert torch.equal(out, F.adaptive_max_pool3d(x, 2))
