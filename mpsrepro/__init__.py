"""Run, bisect, reduce and report bugs in PyTorch's MPS backend.

PYTEST_DONT_REWRITE: pytest would otherwise rewrite the whole package, since it holds a plugin.
"""

__version__ = "0.2.0"

JSON_SCHEMA = 1
"""The `schema` of every JSON object. Later releases add keys, and take none away."""
