# /// script
# [tool.mpsrepro]
# title = "linalg.lu fills a channels-last out= wrongly"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

torch.manual_seed(0)
a = torch.randn(2, 3, 3, 3)
p, lower, upper = (torch.zeros_like(a, memory_format=torch.channels_last) for _ in range(3))
torch.linalg.lu(a, out=(p, lower, upper))
assert torch.allclose(p @ lower @ upper, a, atol=1e-5)
