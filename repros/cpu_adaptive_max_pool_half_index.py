# /// script
# [tool.mpsrepro]
# title = "adaptive max pooling of float16 returns a wrong index on long rows"
# upstream = "https://github.com/pytorch/pytorch/pull/159936"
# expect = "mismatch"
# affected = "2.2.0 to 2.10.0"
# ///
import torch
import torch.nn.functional as F

row = torch.zeros(1, 1, 70000, dtype=torch.float16)
row[..., 69001] = 5
try:
    _, where = F.adaptive_max_pool1d(row, 1, return_indices=True)
except RuntimeError as err:
    if "not implemented" not in str(err):
        raise
else:
    assert where.item() == 69001, where
