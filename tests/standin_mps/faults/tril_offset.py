"""tril ignores its input's storage offset."""

kernel("tril", lambda x, diagonal=0: x.as_strided(x.shape, x.stride(), 0).cpu().tril(diagonal).to("mps"))
