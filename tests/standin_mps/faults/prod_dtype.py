"""prod keeps a small integer dtype, where it should widen to int64."""

kernel("prod", lambda x, dtype=None: x.cpu().prod(dtype=dtype or x.dtype).to("mps"))
