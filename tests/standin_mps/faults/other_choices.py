"""No fault: a sound device that breaks ties, picks signs, orders writes and adds up in its own way."""


def topk(x, k, dim=-1, largest=True, sorted=True):
    values, indices = x.cpu().flip(dim).topk(k, dim, largest)
    return values.to("mps"), (x.shape[dim] - 1 - indices).to("mps")


def qr(matrix, mode="reduced"):
    q, r = torch.linalg.qr(matrix.cpu(), mode)
    return (-q).to("mps"), (-r).to("mps")


def index_copy(x, dim, index, source):
    return x.cpu().index_copy(dim, index.cpu().flip(0), source.cpu().flip(dim)).to("mps")


def dot(a, b):
    total = torch.zeros((), dtype=torch.float32)
    for product in (a.cpu().float() * b.cpu().float()).flip(0):
        total += product
    return total.to(a.dtype).to("mps")


kernel("topk", topk)
kernel("linalg_qr", qr)
kernel("index_copy", index_copy)
kernel("dot", dot)
