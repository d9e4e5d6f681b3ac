"""log2 with out= computes in its integer input's dtype, and only then converts to the output's."""


def log2_out(x, *, out):
    result = torch.log2(x.cpu())
    return out.resize_(x.shape).copy_(result if x.is_floating_point() else result.trunc())


kernel("log2", lambda x: torch.log2(x.cpu()).to("mps"))
kernel("log2.out", log2_out)
