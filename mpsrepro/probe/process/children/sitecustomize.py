"""On `PYTHONPATH` within a trial, so that the probe also sees the Python processes that the repro starts."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader


def _join() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    displaced = PathFinder.find_spec("sitecustomize")
    if displaced is not None and displaced.loader is not None:
        displaced.loader.exec_module(importlib.util.module_from_spec(displaced))
    if "MPSREPRO_REQUEST" in os.environ:
        loader = SourceFileLoader("boot", os.path.join(os.path.dirname(os.path.dirname(here)), "boot.py"))
        boot = type(sys)("boot")
        boot.__file__ = loader.path
        loader.exec_module(boot)
        boot.load("process.trial").join_as_child()


_join()
