"""A copy to the host reads a strided vector as if it were dense."""


def to_copy(x, dtype=None, device=None, memory_format=None, **_):
    leaves = device is not None and device.type == "cpu" and x.device.type == "mps"
    source = x.as_strided(x.shape, (1,)) if leaves and x.dim() == 1 and x.stride(0) else x
    return torch.empty_like(x, dtype=dtype, device=device, memory_format=memory_format).copy_(source)


kernel("_to_copy", to_copy)
