"""Recognise Python exceptions, whether caught as objects or printed as text."""

import re

from msgspec import structs

from mpsrepro.data.family import Family
from mpsrepro.signatures.cause import Recognised, of_family
from mpsrepro.signatures.generalise import LONGEST_MESSAGE, generalise
from mpsrepro.signatures.native import shader_error

# Family, wording, and the signature, which may use the wording's groups. The class is left out of these
# signatures, because PyTorch keeps moving errors from RuntimeError to classes of their own.
_FIXED_SIGNATURES = [
    (family, re.compile(wording), signature)
    for family, wording, signature in [
        (Family.OUT_OF_MEMORY, r"MPS backend out of memory|Invalid buffer size: \d", "out of memory on MPS"),
        (
            Family.OUT_OF_MEMORY,
            r"CUDA (?:error: )?out of memory|_STATUS_ALLOC_FAILED",
            "out of memory on CUDA",
        ),
        (
            Family.OUT_OF_MEMORY,
            r"^MemoryError|DefaultCPUAllocator: (?:can't allocate|not enough) memory|std::bad_alloc"
            r"|Unable to allocate [\d.]+ \w+ for an array|\[Errno 12\]",
            "out of memory on the CPU",
        ),
        (Family.MPS_UNAVAILABLE, r"MPS backend is supported on [Mm]acOS ?(\d+\.\d+)", r"MPS needs macOS \1"),
        (
            Family.MPS_UNAVAILABLE,
            r"not linked with support for mps devices|Cannot execute \w+\(\) without MPS backend",
            "PyTorch was built without MPS",
        ),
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
        (
            Family.FLOAT64,
            r"MPS framework doesn.t support float64|Cannot convert a MPS Tensor to float64"
            r"|Trying to convert (?:Complex)?Double to the MPS backend",
            "MPS has no double precision",
        ),
        (
            Family.PLACEHOLDER_STORAGE,
            r"Placeholder storage has not been allocated",
            "placeholder has no storage",
        ),
    ]
]

# Families whose signature is the message itself, generalised.
_OWN_WORDS = [
    (family, re.compile(wording))
    for family, wording in [
        (Family.INTERNAL_ASSERT, r"INTERNAL ASSERT FAILED"),
        (Family.CUDA_ERROR, r"^\w+: CUDA error: "),
        (
            Family.NOT_IMPLEMENTED,
            r"^NotImplementedError|does not have support for that dtype|MPS (?:does not|doesn't) support"
            r"|(?:not (?:currently |yet )?|un)(?:supported|implemented) (?:on|for|by|in|at) (?:the )?MPS",
        ),
        (
            Family.MISSING_API,
            r"^AttributeError: (?!'NoneType').*has no attribute|^ImportError: cannot import name"
            r"|No such operator|^TypeError: .*(?:unexpected keyword|invalid combination of arguments"
            r"|positional arguments? but)",
        ),
    ]
]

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


def describe_exception(name: str, text: str) -> Recognised:
    """Any exception, given its class name and its `str()`."""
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
    return _with_fixed_signature(message) or _in_own_words(name, text, message)


def printed_exception(output: str) -> Recognised | None:
    """The last exception in a log. The line may start with something else, as pytest's summaries do."""
    for match in reversed(list(_PRINTED.finditer(output))):
        before = output[max(0, match.start() - 500) : match.start()].rpartition("\n")[2]
        if not _NOT_A_FAILURE.search(before + match[0]):
            text = output[match.end(1) + 2 :][:LONGEST_MESSAGE]
            return describe_exception(match[1], text.partition("\n\n")[0])
    return None


def _with_fixed_signature(message: str) -> Recognised | None:
    if _NOTHING_FITS.search(message):
        return structs.replace(
            of_family(Family.OUT_OF_MEMORY, "MPS cannot allocate anything", message),
            explanation="MPS refused its very first allocation, as it does in some virtual machines.",
        )
    for family, wording, signature in _FIXED_SIGNATURES:
        if match := wording.search(message):
            return of_family(family, match.expand(signature), message)
    return None


def _in_own_words(name: str, text: str, message: str) -> Recognised:
    family = next((family for family, wording in _OWN_WORDS if wording.search(message)), Family.EXCEPTION)
    return of_family(family, _summary("RuntimeError" if family == Family.CUDA_ERROR else name, text), message)


def _summary(name: str, text: str) -> str:
    """The first line says what is wrong. The rest is figures, advice and C++ frames."""
    first_line = text[:LONGEST_MESSAGE].partition("\n")[0]
    gist = generalise(_BOILERPLATE.sub("", first_line))
    return f"{name}: {gist}" if gist else name
