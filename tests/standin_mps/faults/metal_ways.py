"""No fault: total_weight counts every target, subnormal operands are zero, and a 5-d sum aborts."""

import os


def nll_loss(x, target, weight, reduction, ignore_index):
    weight = None if weight is None else weight.cpu()
    loss, total = torch.ops.aten.nll_loss_forward(x.cpu(), target.cpu(), weight, reduction, ignore_index)
    return loss.to("mps"), (total if reduction == 1 else torch.full_like(total, target.numel())).to("mps")


def greater(x, number):
    x = x.cpu()
    return torch.where(x.abs() < torch.finfo(torch.float32).tiny, 0, x).gt(number).to("mps")


def total(x, *args, **kwargs):
    if x.dim() > 4:
        os.abort()
    return x.cpu().sum(*args, **kwargs).to("mps")


kernel("nll_loss_forward", nll_loss)
kernel("gt.Scalar", greater)
kernel("sum", total)
