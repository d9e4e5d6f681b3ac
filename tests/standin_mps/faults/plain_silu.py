"""silu is wrong for every input."""

kernel("silu", lambda x: x.cpu().sigmoid().to("mps"))
