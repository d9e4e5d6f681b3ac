"""The script that a build's interpreter is started with: `python boot.py ROLE ARGUMENT...`.

The probe is loaded by path and under a name of its own, so that nothing else of the controller's
environment becomes importable in the build under test.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))
PACKAGE = "_mpsrepro_probe"


def load(module: str) -> ModuleType:
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(FOLDER, "__init__.py"))
        assert spec is not None and spec.loader is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{PACKAGE}.{module}")


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.realpath(FOLDER)]
    load(f"process.{sys.argv[1]}").main(*sys.argv[2:])
