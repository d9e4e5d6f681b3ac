"""take accepts an index out of range, and the error comes at the next synchronize."""

pending = []
synchronize = torch._C._mps_deviceSynchronize


def take(x, index):
    if (index.cpu() >= x.numel()).any():
        pending.append(RuntimeError("index out of range in take_kernel"))
    return x.cpu().take(index.cpu().clamp(max=x.numel() - 1)).to("mps")


def synchronize_and_raise():
    synchronize()
    if pending:
        raise pending.pop()


kernel("take", take)
torch._C._mps_deviceSynchronize = synchronize_and_raise
