"""cumprod works in its input's memory."""

kernel("cumprod", lambda x, dim, dtype=None: x.copy_(x.cpu().cumprod(dim)).clone())
