"""bmm reads a transposed second operand as if it were row-major."""


def bmm(a, b):
    if b.stride(1) == 1 and b.stride(2) != 1:
        b = b.cpu().transpose(1, 2).reshape(b.shape)
    return torch.bmm(a.cpu(), b.cpu()).to("mps")


kernel("bmm", bmm)
