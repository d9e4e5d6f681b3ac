"""lgamma has no kernel, unless PYTORCH_ENABLE_MPS_FALLBACK was 1 when torch was imported."""

import os


def missing(x):
    raise NotImplementedError(
        "The operator 'aten::lgamma.out' is not currently implemented for the MPS device. As a temporary "
        "fix, you can set the environment variable `PYTORCH_ENABLE_MPS_FALLBACK=1`."
    )


if os.environ.get("PYTORCH_ENABLE_MPS_FALLBACK") != "1":
    kernel("lgamma", missing)
