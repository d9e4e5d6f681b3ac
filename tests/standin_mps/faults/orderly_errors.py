"""Three ops raise a RuntimeError: a limit that MPS states, a kernel's own need, and a gap in autocast."""

import warnings


def qr(x, mode="reduced"):
    if x.dtype != torch.float32:
        raise RuntimeError("linalg_qr: MPS currently supports float32 only")
    return tuple(part.to("mps") for part in torch.linalg.qr(x.cpu(), mode))


def heaviside(x, values):
    if not x.is_floating_point():
        raise RuntimeError("heaviside: MPS currently supports floats only")
    raise RuntimeError("saved_v must be contiguous")


def attention(q, k, v, *args, **kwargs):
    if not q.dtype == k.dtype == v.dtype:
        raise RuntimeError("Expected query, key, and value to have the same dtype")
    with torch.autocast("mps", enabled=False):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, *args, **kwargs)


kernel("linalg_qr", qr)
kernel("heaviside", heaviside)
torch._autocast_gap = torch.library.Library("aten", "IMPL")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    torch._autocast_gap.impl("scaled_dot_product_attention", attention, "AutocastMPS")
