"""sign takes NaN for a positive number."""

kernel("sign", lambda x: x.cpu().nan_to_num(1).sign().to("mps"))
