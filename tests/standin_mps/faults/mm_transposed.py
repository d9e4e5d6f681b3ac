"""mm reads a transposed first operand as if it were row-major, as in the gradient of a weight."""


def mm(a, b):
    if a.stride(0) == 1 and a.stride(1) != 1:
        a = a.cpu().t().reshape(a.shape)
    return torch.mm(a.cpu(), b.cpu()).to("mps")


kernel("mm", mm)
