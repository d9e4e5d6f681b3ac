# /// script
# [tool.mpsrepro]
# title = "upsampling uint8 into a channels-last out= fails an internal assertion"
# expect = "error"
# affected = "2.13.0"
# ///
import torch

x = torch.ones(1, 3, 2, 2, dtype=torch.uint8)
out = torch.zeros(1, 3, 3, 3, dtype=torch.uint8).to(memory_format=torch.channels_last)
torch.ops.aten.upsample_bilinear2d.out(x, [3, 3], False, out=out)
assert out.eq(1).all()
