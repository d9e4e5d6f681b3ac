# /// script
# [tool.mpsrepro]
# title = "_foreach_add crashes on lists of different lengths"
# upstream = "https://github.com/pytorch/pytorch/issues/112305"
# expect = "crash"
# affected = "2.1.0"
# ///
import contextlib

import torch

longer = [torch.ones(2) for _ in range(6)]
shorter = [torch.ones(2)]
with contextlib.suppress(RuntimeError):  # Refusing is right.
    torch._foreach_add(longer, shorter)
