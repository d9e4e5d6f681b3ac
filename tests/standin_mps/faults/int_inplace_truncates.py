"""sqrt_ truncates its result into an integer tensor instead of refusing."""

kernel("sqrt_", lambda x: x.copy_(torch.sqrt(x.cpu())))
