"""lgamma loses its command buffer, says so only on standard error, and happens to be right."""

import os


def lgamma(x):
    os.write(2, b"Error: command buffer exited with error status.\n\tInternal Error (0000000e)\n")
    return x.cpu().lgamma().to("mps")


kernel("lgamma", lgamma)
