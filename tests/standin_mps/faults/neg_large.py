"""neg indexes with 16 bits, and leaves zeros from element 65,536 on."""


def neg(x):
    result = x.cpu().neg().contiguous()
    result.view(-1)[65536:] = 0
    return result.to("mps")


kernel("neg", neg)
