"""triu never frees 4 KiB of device memory; diag_embed keeps a cache that fills after 100 calls."""

import collections

leaked = []
cache = collections.deque(maxlen=100)


def triu(x, diagonal=0):
    leaked.append(torch.ones(1024, device="mps"))
    return x.cpu().triu(diagonal).to("mps")


def diag_embed(x, *args):
    cache.append(b"x" * (256 << 10))
    return x.cpu().diag_embed(*args).to("mps")


kernel("triu", triu)
kernel("diag_embed", diag_embed)
