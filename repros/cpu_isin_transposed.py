# /// script
# [tool.mpsrepro]
# title = "isin refuses transposed test elements"
# expect = "error"
# affected = "2.13.0"
# ///
import torch

test_elements = torch.arange(4).reshape(2, 2).t()
assert torch.isin(torch.tensor([3, 4]), test_elements).tolist() == [True, False]
