# /// script
# [tool.mpsrepro]
# title = "weight norm of an empty tensor has NaN gradients"
# upstream = "https://github.com/pytorch/pytorch/pull/192179"
# expect = "mismatch"
# affected = "1.13.0 to 2.14.1"
# ///
import torch

direction = torch.zeros(3, 0, requires_grad=True)
gain = torch.ones(3, 1, requires_grad=True)
torch._weight_norm(direction, gain, 0).sum().backward()
assert not gain.grad.isnan().any(), gain.grad
