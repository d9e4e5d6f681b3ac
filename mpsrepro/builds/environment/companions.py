"""The packages that have to change when torch does."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

COMPANIONS = ("torchvision", "torchaudio", "torchtext")
"""Each is compiled against one version of torch."""

_FIRST_FOR_NUMPY_2 = Version("2.3.0")


def is_gpu_library(name: str) -> bool:
    """A CUDA build pins these, and finds them by their path relative to its own."""
    name = canonicalize_name(name)
    return name.startswith(("nvidia-", "cuda-", "pytorch-triton")) or name in ("triton", "torchtriton")


def numpy_for(torch: Version) -> Requirement:
    """Older builds do not declare that they cannot use NumPy 2."""
    return Requirement("numpy<2" if torch < _FIRST_FOR_NUMPY_2 else "numpy")


def constraints_for(torch: Version) -> list[str]:
    """A companion's own pin picks its version. These keep the resolver from one that has no pin.

    A bound that names a pre-release is what lets uv consider nightlies of that package, and of no other.
    """
    return [
        f"torch=={torch}",
        str(numpy_for(torch)),
        "torchvision>=0.3.dev0" if torch.is_devrelease else "torchvision>=0.3",
        f"torchaudio<{torch.major}.{torch.minor + 1}" + (",>=0.dev0" if torch.is_devrelease else ""),
    ]
