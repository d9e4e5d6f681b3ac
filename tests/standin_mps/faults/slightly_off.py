"""erfc is 1% off, atan2 gets one element wrong, and addmv computes in half precision."""


def atan2(y, x):
    result = torch.atan2(y.cpu(), x.cpu())
    result.view(-1)[result.numel() // 2] += 0.01
    return result.to("mps")


def addmv(bias, matrix, vector, **scales):
    return torch.addmv(bias.cpu(), matrix.cpu().half().float(), vector.cpu(), **scales).to("mps")


kernel("erfc", lambda x: (x.cpu().erfc() * 1.01).to("mps"))
kernel("atan2", atan2)
kernel("addmv", addmv)
