"""sinh goes through a ratio that is NaN at zero."""

kernel("sinh", lambda x: (x.cpu().sinh() * (x.cpu() / x.cpu())).to("mps"))
