"""Run, bisect, reduce and report bugs in PyTorch's MPS backend.

PYTEST_DONT_REWRITE: the package holds a pytest plugin, and is imported before pytest in its workers.
"""

__version__ = "0.1.0"
