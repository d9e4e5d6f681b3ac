"""Supply the imports that a snippet takes for granted."""

import ast
import sys
from collections.abc import Iterable, Iterator
from itertools import takewhile

from mpsrepro.targets.issues.roles import is_import, is_setting
from mpsrepro.targets.issues.statement import Statement, unbound_names

MODULES = "copy functools gc itertools math os platform random sys time timeit unittest warnings"
LIBRARIES = "numpy torch torchaudio torchvision"
CUSTOMARY = {
    **{name: f"import {name}" for name in f"{MODULES} {LIBRARIES}".split()},
    "np": "import numpy as np",
    "nn": "import torch.nn as nn",
    "F": "import torch.nn.functional as F",
    "optim": "import torch.optim as optim",
    "pt": "import torch as pt",
    "th": "import torch as th",
    "plt": "import matplotlib.pyplot as plt",
    "DataLoader": "from torch.utils.data import DataLoader",
    "TensorDataset": "from torch.utils.data import TensorDataset",
    "Tensor": "from torch import Tensor",
    "make_tensor": "from torch.testing import make_tensor",
    "assert_close": "from torch.testing import assert_close",
    "partial": "from functools import partial",
    "product": "from itertools import product",
}


def imported(statements: Iterable[Statement]) -> Iterator[tuple[str, str]]:
    """Each imported name, with a line that imports it alone."""
    for node in (node for statement in statements for node in statement.nodes):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or alias.name.partition(".")[0], ast.unparse(ast.Import([alias]))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield (
                    alias.asname or alias.name,
                    ast.unparse(ast.ImportFrom(node.module, [alias], node.level)),
                )


def with_imports(statements: list[Statement], known: dict[str, str]) -> list[Statement]:
    """Libraries go below the opening settings, since torch reads its variables as it is imported."""
    lines = known | {name: line for name, line in CUSTOMARY.items() if name not in known}
    missing = sorted(unbound_names(statements) & lines.keys())
    standard = [Statement(lines[name]) for name in missing if name in sys.stdlib_module_names]
    libraries = [Statement(lines[name]) for name in missing if name not in sys.stdlib_module_names]
    opening = list(takewhile(lambda s: goes_first(s, set(missing)), statements))
    return [*standard, *opening, *libraries, *statements[len(opening) :]]


def goes_first(statement: Statement, missing: set[str]) -> bool:
    return is_import(statement) or (is_setting(statement) and statement.reads & missing <= {"os"})
