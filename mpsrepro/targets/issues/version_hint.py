"""The torch version that a report names."""

import re

VERSION = r"v?([12]\.\d{1,2}(?:\.\d+)?(?:a0|rc\d+)?(?:\.dev\d{8})?(?:\+[a-z\d]+(?:\.[a-z\d]+)*)?)(?!\.?\d)"
MOST_RELIABLE_FIRST = [
    re.compile(pattern + VERSION, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        r"PyTorch version: *",
        r"torch\.__version__\)?\n['\"]?",
        r"^#+ Versions\s+`*",
        r"(?<![\w-])(?:py)?torch *==? *",
        r"(?<![\w-])(?:py)?torch[`*]*(?: version| nightly)?(?: is)?[-:*`( ]{1,30}",
    )
]


def torch_version(text: str) -> str | None:
    return next((found[1] for pattern in MOST_RELIABLE_FIRST if (found := pattern.search(text))), None)
