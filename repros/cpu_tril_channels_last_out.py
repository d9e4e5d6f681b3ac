# /// script
# [tool.mpsrepro]
# title = "tril and triu fill a channels-last out= wrongly"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

x = torch.arange(1.0, 55.0).reshape(2, 3, 3, 3)
for triangle in (torch.tril, torch.triu):
    out = torch.zeros_like(x, memory_format=torch.channels_last)
    triangle(x, out=out)
    assert torch.equal(out, triangle(x))
