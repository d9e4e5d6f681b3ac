# /// script
# [tool.mpsrepro]
# title = "binary_cross_entropy of empty tensors leaves out= as it was"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

empty, out, summed = torch.zeros(0, 2), torch.tensor(7.0), 2
torch.ops.aten.binary_cross_entropy.out(empty, empty, None, summed, out=out)
assert out.item() == 0
