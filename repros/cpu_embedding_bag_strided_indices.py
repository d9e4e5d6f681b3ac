# /// script
# [tool.mpsrepro]
# title = "_embedding_bag ignores the strides of its indices"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

weight = torch.tensor([[1.0], [10.0], [100.0]])
indices = torch.tensor([0, 1, 2, 1])[::2]
sums = torch._embedding_bag_forward_only(weight, indices, torch.tensor([0]))[0]
assert sums.item() == 101
