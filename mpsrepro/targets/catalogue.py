"""The repros that come with mpsrepro."""

from pathlib import Path

from mpsrepro.data.repro import Repro
from mpsrepro.targets.scripts import script_file, scripts_in


def catalogue_folder() -> Path:
    """Where the catalogue is: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "repros"
    return shipped if shipped.is_dir() else package.parent / "repros"


def catalogue_paths() -> dict[str, Path]:
    return {path.stem: path for path in scripts_in(catalogue_folder())}


def catalogue() -> list[Repro]:
    return [script_file(path, name) for name, path in catalogue_paths().items()]
