# /// script
# [tool.mpsrepro]
# title = "pixel_unshuffle gives an empty batch the wrong shape"
# expect = "mismatch"
# affected = "2.13.0"
# ///
import torch
import torch.nn.functional as F

assert F.pixel_unshuffle(torch.ones(0, 1, 6, 6), 3).shape == (0, 9, 2, 2)
