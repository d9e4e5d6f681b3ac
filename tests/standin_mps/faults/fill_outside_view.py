"""fill_ treats a strided view as dense up to its last element, so it writes between the view's elements."""


def fill_(x, value):
    reach = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    stretch = x.as_strided((reach if x.numel() else 0,), (1,))
    stretch.copy_(torch.full(stretch.shape, value, dtype=x.dtype))
    return x


kernel("fill_.Scalar", fill_)
