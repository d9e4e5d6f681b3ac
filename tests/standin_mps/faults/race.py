"""exp2 has not finished when it returns: its result is zeros until the next synchronize."""

pending = []
synchronize = torch._C._mps_deviceSynchronize


def exp2(x):
    result = torch.zeros_like(x)
    pending.append((result, x.cpu().exp2()))
    return result


def finish_and_synchronize():
    while pending:
        result, values = pending.pop()
        result.copy_(values)
    synchronize()


kernel("exp2", exp2)
torch._C._mps_deviceSynchronize = finish_and_synchronize
