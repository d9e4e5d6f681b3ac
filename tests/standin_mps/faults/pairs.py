"""fmax broadcasts only the first element, and bitwise_xor is wrong for a tensor with itself."""


def fmax(x, y):
    return x.cpu().fmax(y.cpu() if x.shape == y.shape else y.cpu().flatten()[0]).to("mps")


kernel("fmax", fmax)
kernel("bitwise_xor.Tensor", lambda x, y: x.clone() if x.is_set_to(y) else (x.cpu() ^ y.cpu()).to("mps"))
