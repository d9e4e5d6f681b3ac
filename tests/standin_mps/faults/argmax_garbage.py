"""argmax along a dimension gives the most negative integer."""


def argmax(x, dim=None, keepdim=False):
    result = x.cpu().argmax(dim, keepdim)
    return (result if dim is None else torch.full_like(result, -(2**63))).to("mps")


kernel("argmax", argmax)
