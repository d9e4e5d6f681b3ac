"""A copy to the host reads a strided tensor as if it were dense."""


def to_copy(x, dtype=None, device=None, **_):
    leaves = device is not None and device.type == "cpu" and x.device.type == "mps"
    source = x.as_strided((x.numel(),), (1,)).view(x.shape) if leaves and 0 not in x.stride() else x
    return torch.empty_like(x, dtype=dtype, device=device).copy_(source)


kernel("_to_copy", to_copy)
