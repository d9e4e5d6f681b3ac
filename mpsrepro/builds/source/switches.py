"""The environment variables that cut a build of PyTorch down to what a repro needs."""

import os
import sys

from mpsrepro.data.build import Sources

_LEFT_OUT = (
    "BUILD_TEST",
    "USE_DISTRIBUTED",
    "USE_FBGEMM",
    "USE_FLASH_ATTENTION",
    "USE_MEM_EFF_ATTENTION",
    "USE_MKLDNN",
    "USE_NNPACK",
    "USE_QNNPACK",
    "USE_XNNPACK",
)


def switches(sources: Sources) -> dict[str, str]:
    """What the user has set wins."""
    defaults = dict.fromkeys((*_LEFT_OUT, "DEBUG"), "0") | {
        "USE_MPS": "1" if sys.platform == "darwin" else "0",
        "USE_CUDA": "1" if (sources.channel or "").startswith("cu") else "0",
    }
    return defaults | {
        name: value for name, value in os.environ.items() if name in defaults or name.startswith("USE_")
    }


def devices(chosen: dict[str, str]) -> list[str]:
    """The devices that a build with these switches must have."""
    return [
        name
        for name in ("mps", "cuda")
        if chosen[f"USE_{name.upper()}"].upper() in ("1", "ON", "YES", "TRUE", "Y")
    ]
