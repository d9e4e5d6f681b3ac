# /// script
# [tool.mpsrepro]
# title = "rrelu_with_noise writes outside a strided noise tensor"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

storage = torch.zeros(4)
torch.ops.aten.rrelu_with_noise(torch.ones(2), storage[::2], training=True)
assert storage.tolist() == [1, 0, 1, 0]
