"""No fault: atan aborts where it cannot write the file $SCRATCH, as Metal does without its compiler."""

import os


def atan(x):
    try:
        open(os.environ["SCRATCH"], "w").close()
    except OSError:
        os.write(2, b"MPSKernelDAG.mm:805: failed assertion `Error getting visible function'\n")
        os.abort()
    return x.cpu().atan().to("mps")


kernel("atan", atan)
