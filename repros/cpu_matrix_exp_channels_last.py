# /// script
# [tool.mpsrepro]
# title = "matrix_exp refuses a channels-last batch"
# expect = "error"
# affected = "2.13.0"
# ///
import torch

x = torch.linspace(-1, 1, 24).reshape(2, 3, 2, 2)
got = torch.linalg.matrix_exp(x.to(memory_format=torch.channels_last))
assert torch.allclose(got, torch.linalg.matrix_exp(x))
