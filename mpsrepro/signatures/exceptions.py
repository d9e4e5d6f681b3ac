"""Recognise Python exceptions, whether caught as objects or printed as text."""

import re
from collections.abc import Collection

from msgspec import structs

from mpsrepro.data.family import Family
from mpsrepro.probe.protocol.errors import classify_error
from mpsrepro.signatures.cause import Recognised, of_family
from mpsrepro.signatures.generalise import LONGEST_MESSAGE, generalise
from mpsrepro.signatures.native import shader_error

# Family, wording, and the signature, which may use the wording's groups. The class is left out of these
# signatures, because PyTorch keeps moving errors from RuntimeError to classes of their own.
_FIXED_SIGNATURES = [
    (family, re.compile(wording), signature)
    for family, wording, signature in [
        (Family.OUT_OF_MEMORY, r"MPS|Invalid buffer size", "out of memory on MPS"),
        (Family.OUT_OF_MEMORY, r"CUDA|_STATUS_ALLOC_FAILED", "out of memory on CUDA"),
        (Family.OUT_OF_MEMORY, r"", "out of memory on the CPU"),
        (
            Family.NOT_IMPLEMENTED,
            r"operator\s+\W?(\w+::[\w.]+)\W?\s+is\s+not\s+current(?:ly)?\s+implemented\s+for\s+the\s+(\w+)",
            r"\1 is not implemented for \2",
        ),
        (
            Family.NOT_IMPLEMENTED,
            r"Could not run \W?(\w+::[\w.]+)\W? with arguments from the \W?(\w+)\W? backend",
            r"\1 is not implemented for \2",
        ),
        (
            Family.NOT_IMPLEMENTED,
            r'"([^"\n]{1,80})" not implemented for \'',
            r"\1 is not implemented for <dtype>",
        ),
        (Family.FLOAT64, r"", "MPS has no double precision"),
    ]
]

# The same, for errors that have a family of their own, whatever their kind.
_OWN_FAMILIES = [
    (family, re.compile(wording), signature)
    for family, wording, signature in [
        (Family.MPS_UNAVAILABLE, r"MPS backend is supported on [Mm]acOS ?(\d+\.\d+)", r"MPS needs macOS \1"),
        (
            Family.MPS_UNAVAILABLE,
            r"not linked with support for mps devices|Cannot execute \w+\(\) without MPS backend",
            "PyTorch was built without MPS",
        ),
        (
            Family.PLACEHOLDER_STORAGE,
            r"Placeholder storage has not been allocated",
            "placeholder has no storage",
        ),
    ]
]

_MISSING_API = re.compile(
    r"^AttributeError: (?!'NoneType').*has no attribute|^ImportError: cannot import name|No such operator"
    r"|^TypeError: .*(?:unexpected keyword|invalid combination of arguments|positional arguments? but)"
)
_NOTHING_FITS = re.compile(
    r"MPS allocated: 0 bytes, other allocations: 0 bytes.*Tried to allocate [\d.]+ (?:bytes|[KM]i?B)"
)
_PRINTED = re.compile(r"\b([A-Z]\w{0,60}(?:Error|Exception)): [^\n]*")
_NOT_A_FAILURE = re.compile(r"Warning: |_ARRAY_API not found")
_VALUES_DIFFER = re.compile(r"^(?:Tensor-likes|Scalars) are not (?:close|equal)!")
_BOILERPLATE = re.compile(
    r" at (?:\"[^\"]*\")?\S+, please report a bug to PyTorch|\[enforce fail at [^\]]*\]|\.? Did you mean: .*"
    r"|\(Could this error message be improved.*"
    # Advice comes and goes from one release to the next.
    r"|\. (?:As a temporary fix|For now|Please|Use|Consider|Try|See|If you|Support has been added)\b.*"
)


def describe_exception(name: str, text: str, op: str = "", dtypes: Collection[str] = ()) -> Recognised:
    """Any exception, given its class name and its `str()`. The rest is as for `classify_error`."""
    name = name.rpartition(".")[2]
    text = text.strip()
    if "Original Traceback" in text:  # A DataLoader's worker raised it, and its own last line says what.
        text = text.rpartition(f"\n{name}: ")[2]
    message = f"{name}: {text[:LONGEST_MESSAGE]}" if text else name
    # A snippet's assertion may quote any of the known wordings, and is still only an assertion.
    if name == "AssertionError":
        return of_family(Family.ASSERTION, _summary(name, _VALUES_DIFFER.sub("values differ", text)), message)
    if shader := shader_error(text):
        return shader
    family = Family(classify_error(name, text[:LONGEST_MESSAGE], op, dtypes))
    if family != Family.NOT_IMPLEMENTED and _MISSING_API.search(message):
        family = Family.MISSING_API
    own_words = _summary("RuntimeError" if family == Family.CUDA_ERROR else name, text)
    return _with_fixed_signature(family, message) or of_family(family, own_words, message)


def printed_exception(output: str) -> Recognised | None:
    """The last exception in a log. The line may start with something else, as pytest's summaries do."""
    for match in reversed(list(_PRINTED.finditer(output))):
        before = output[max(0, match.start() - 500) : match.start()].rpartition("\n")[2]
        if not _NOT_A_FAILURE.search(before + match[0]):
            text = output[match.end(1) + 2 :][:LONGEST_MESSAGE]
            return describe_exception(match[1], text.partition("\n\n")[0])
    return None


def _with_fixed_signature(kind: Family, message: str) -> Recognised | None:
    if _NOTHING_FITS.search(message):
        return structs.replace(
            of_family(Family.OUT_OF_MEMORY, "MPS cannot allocate anything", message),
            explanation="MPS refused its very first allocation, as it does in some virtual machines.",
        )
    for family, wording, signature in [*_OWN_FAMILIES, *(row for row in _FIXED_SIGNATURES if row[0] == kind)]:
        if match := wording.search(message):
            return of_family(family, match.expand(signature), message)
    return None


def _summary(name: str, text: str) -> str:
    """The first line says what is wrong. The rest is figures, advice and C++ frames."""
    first_line = text[:LONGEST_MESSAGE].partition("\n")[0]
    gist = generalise(_BOILERPLATE.sub("", first_line))
    return f"{name}: {gist}" if gist else name
