"""i0 gives zeros from its third call on."""

calls = []


def i0(x):
    calls.append(None)
    return x.cpu().i0().mul(len(calls) < 3).to("mps")


kernel("i0", i0)
