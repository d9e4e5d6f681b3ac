# /// script
# [tool.mpsrepro]
# title = "MultiheadAttention's fast path rejects a mask for each head"
# upstream = "https://github.com/pytorch/pytorch/issues/97409"
# expect = "error"
# affected = "2.0.0"
# ///
import torch

torch.manual_seed(0)
attn = torch.nn.MultiheadAttention(12, 2, batch_first=True).eval()
tokens = torch.randn(3, 7, 12)
blocked = torch.ones(7, 7).triu(1).bool().repeat(3 * 2, 1, 1)
with torch.no_grad():
    out = attn(tokens, tokens, tokens, attn_mask=blocked, need_weights=False)[0]
assert out.shape == tokens.shape
