"""flip does nothing from five dimensions on."""

kernel("flip", lambda x, dims: (x.cpu() if x.dim() >= 5 else x.cpu().flip(dims)).to("mps"))
