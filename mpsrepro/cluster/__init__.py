"""Trials on other machines, through dask.distributed. See docs/cluster.md."""

import importlib.util

from mpsrepro.common.errors import InputError


def require_extra() -> None:
    """Call this before importing any module of the package."""
    if not all(map(importlib.util.find_spec, ("dask", "distributed", "cryptography"))):
        raise InputError("clusters need the extra mpsrepro[cluster]: in a checkout, pip install '.[cluster]'")
