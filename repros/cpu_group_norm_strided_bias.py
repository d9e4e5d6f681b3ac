# /// script
# [tool.mpsrepro]
# title = "native_group_norm ignores the strides of its bias"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

bias = torch.arange(4.0)[::2]
got = torch.native_group_norm(torch.zeros(1, 2, 2), torch.ones(2), bias, 1, 2, 2, 1, 1e-5)[0]
assert torch.equal(got[0, :, 0], bias)
