# /// script
# [tool.mpsrepro]
# title = "softmax ignores the strides of out="
# upstream = "https://github.com/pytorch/pytorch/issues/75923"
# expect = "mismatch"
# affected = "1.13.0 to 2.16.0"
# ///
import torch

torch.manual_seed(0)
logits = torch.randn(4, 5)
dest = torch.zeros(4, 10)[:, ::2]
torch._softmax(logits, 0, False, out=dest)
assert torch.allclose(dest, logits.softmax(0))
