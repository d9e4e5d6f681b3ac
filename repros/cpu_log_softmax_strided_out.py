# /// script
# [tool.mpsrepro]
# title = "_log_softmax ignores the strides of out="
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch

x = torch.linspace(-2, 2, 20).reshape(4, 5)
out = torch.zeros(5, 4).t()
torch._log_softmax(x, 0, False, out=out)
assert torch.allclose(out, x.log_softmax(0))
