"""Run, bisect, reduce and report bugs in PyTorch's MPS backend."""

__version__ = "0.1.0"
