"""mish overflows for large numbers, and asinh loses small ones."""


def mish(x):
    grown = (1 + x.cpu().exp()).square()
    return (x.cpu() * (grown - 1) / (grown + 1)).to("mps")


kernel("mish", mish)
kernel("asinh", lambda x: (x.cpu() + (x.cpu().square() + 1).sqrt()).log().to("mps"))
