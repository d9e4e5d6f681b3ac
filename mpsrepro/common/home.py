"""Where everything is stored."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from mpsrepro.common.errors import InputError


def home_folder(*parts: str) -> Path:
    """A folder under `MPSREPRO_HOME`, created on first use."""
    root = Path(os.environ.get("MPSREPRO_HOME") or user_cache_path("mpsrepro"))
    folder = root.expanduser().absolute().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {folder}: {error.strerror} (set MPSREPRO_HOME)") from error
    return folder
