# /// script
# [tool.mpsrepro]
# title = "avg_pool3d ignores the strides of out="
# upstream = "https://github.com/pytorch/pytorch/issues/84577"
# expect = "mismatch"
# affected = "1.13.0 to 2.16.0"
# ///
import torch
import torch.nn.functional as F

volume = torch.arange(192.0).reshape(1, 2, 4, 4, 6)
want = F.avg_pool3d(volume, 2)
dest = torch.zeros(1, 2, 2, 2, 6)[..., ::2]
F.avg_pool3d(volume, 2, out=dest)
assert torch.equal(dest, want)
