"""bernoulli never draws a one, normal_ skips a tensor that is not contiguous, and multinomial repeats."""


def normal_(x, mean=0.0, std=1.0, generator=None):
    return x.copy_(torch.empty(x.shape).normal_(mean, std)) if x.is_contiguous() else x


kernel("bernoulli", lambda x, generator=None: torch.zeros_like(x))
kernel("normal_", normal_)
kernel("multinomial", lambda x, count, *_, **__: x.cpu().multinomial(count, replacement=True).to("mps"))
