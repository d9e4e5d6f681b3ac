"""softplus is right, and its gradient ignores beta."""


def backward(grad, x, beta, threshold):
    return torch.ops.aten.softplus_backward(grad.cpu(), x.cpu(), 1, threshold).to("mps")


kernel("softplus_backward", backward)
