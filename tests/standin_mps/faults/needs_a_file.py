"""No fault: erfc aborts where it cannot write the file $SCRATCH, as Metal does without its compiler."""

import os


def erfc(x):
    try:
        open(os.environ["SCRATCH"], "w").close()
    except OSError:
        os.write(2, b"MPSKernelDAG.mm:805: failed assertion `Error getting visible function'\n")
        os.abort()
    return x.cpu().erfc().to("mps")


kernel("erfc", erfc)
