"""Tell from an exception's class and text whether it is a refusal, a misuse or a fault of PyTorch's.

The rules go by turns of phrase, never by whole messages, since each release brings new ones.
"""

from __future__ import annotations

import re
from typing import Collection, Literal

ErrorKind = Literal[
    "internal-assert",
    "internal-error",
    "needs-layout",
    "cuda-error",
    "out-of-memory",
    "mixed-devices",
    "float64",
    "not-implemented",
    "unsupported",
    "exception",
]
"""Each is also the name of a family. `exception` is an error whose words settle nothing."""


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_LONGEST_GIST = 600
_DEVICE = r"\b(?:mps|cuda|cpu|gpu)\b"
_BACKEND = _any_of(r"(?<![a-z])(?:mps|cuda|cudnn|cublas|metal|macos)")
_DTYPE = _any_of(r"\b(?:u?int|b?float|complex)\d+|\bdtype")

_OUT_OF_MEMORY = re.compile(
    r"MPS backend out of memory|Invalid buffer size: \d|Failed to allocate memory on MPS"
    r"|CUDA (?:error: )?out of memory|_STATUS_ALLOC_FAILED"
    r"|DefaultCPUAllocator: (?:can't allocate|not enough) memory|std::bad_alloc"
    r"|Unable to allocate [\d.]+ \w+ for an array|\[Errno 12\]"
)
_BUFFER_GIB = re.compile(r"Invalid buffer size: (\d{1,30})(?:\.\d*)? Gi?B")
_WRAPPED_GIB = 2**33
"""No tensor can have 2**63 bytes, so such a size was once a negative number."""

_FLOAT64 = re.compile(
    r"MPS framework doesn.t support float64|Cannot convert a MPS Tensor to float64"
    r"|Trying to convert (?:Complex)?Double to the MPS backend|\bfloat64 is not supported on MPS"
)
_NOT_IMPLEMENTED = re.compile(
    r"is\s+not\s+current(?:ly)?\s+implemented\s+for\s+the|with arguments from the \W?\w+\W? backend"
    r"|\" not implemented for '|does not have support for that dtype|MPS (?:does not|doesn't) support"
    r"|(?:not (?:currently |yet )?|un)(?:supported|implemented) (?:on|for|by|in|at) (?:the )?MPS"
)

_MIXED_DEVICES = _any_of(
    r"\b(?:same|different|two|across|incorrect|wrong|mismatched|mixed) (?:GPU )?devices?\b",
    rf"\bdevices? (?:mismatch|must match)|\b(?:lives?|resides) on (?:the )?{_DEVICE}",
    rf"\bmix(?:ing)? {_DEVICE} and {_DEVICE}|\bonly (?:dense )?CPU tensors can\b",
    rf"(?:must|should|to) (?:all )?(?:be|reside) (?:on |in )?(?:an? |the )?(?:\dD )?{_DEVICE}",
    rf"\b(?:is|are|was|were) (?:not (?:on )?(?:an? |the )?|on (?:the )?){_DEVICE}",
    rf"\b(?:passed|got|found|expect(?:s|ed)) (?:an? )?(?:\w+ on )?(?:device(?: type)?[ =])?['\"]?{_DEVICE}",
    rf"{_DEVICE} (?:device|tensors?) expected|\.is_(?:mps|cuda|cpu)\(\) to be true",
    r"Input type \([^)]*(?:mps|cuda)[^)]*\) and \w+ type \((?![^)]*(?:mps|cuda))",
    r"Input type \((?![^)]*(?:mps|cuda))[^)]*\) and \w+ type \([^)]*(?:mps|cuda)",
    # These three come from a CPU tensor where the device's was due, and do not say so.
    r"Placeholder storage has not been allocated|device type tensor to numpy|Tensor types in NNPack",
)

_BOUND = r"(?:\d+ ?Gi?B\b|U?INT\d*(?:_MAX)?\b|2 ?(?:\*\*|\^) ?\d+)"
_REFUSAL = _any_of(
    r"(?:\bnot|n't|\bno) (?:(?:currently|yet|been|be|natively|fully|have) ){0,2}(?:support|implement)",
    r"\bun(?:supported|implemented)\b|\bNYI\b|\bundefined type\b|n't know how to",
    r"\bonly\b[^.]{0,80}\b(?:support|implemented|available|works|defined for \w+ types)",
    r"\b(?:support|implemented)[^.]{0,80}\bonly\b",
    rf"\b(?:than|exceeds?|fit in(?:to)?) {_BOUND}|\b(?:32|64)-bit (?:index|iterator)|\bmacOS[ _]?\d",
)
# Any check of arguments may say these. They tell of a limit where the message names the backend.
_REFUSAL_BY_A_BACKEND = _any_of(
    r"\bsupports?\b|\blimit|\bexceeds?\b|\btoo (?:large|big|many)\b|\bnot available\b",
    r"(?:\bnot|n't) (?:handle|allow|accept)|\b(?:handles|allows|accepts) only\b|\bcurrently\b",
    r"\bMPS\b.*\b(?:must|should|requires?)\b|\b(?:must|should|requires?)\b.*\b(?:on|for|with) MPS\b",
    r"(?:\bcannot|\bcan't|\bunable to) (?:handle|run|process|compute)|\bcan(?:no|')t be \w+ on MPS\b",
    r"\bunavailable\b|n't available\b|\brestricted to\b|\bdisabled (?:on|for)\b",
    r"\b(?:MPS|Metal)(?: backend| device)? (?:lacks|has no|needs)\b|\bno MPS (?:kernel|implementation)",
    r"\bMPS\b.*\bat most\b|\bon MPS expects\b|\b(?:requires|needs) macOS\b",
    r"\bincompatible with (?:the )?MPS\b|\bexpected \d+ to \d+ dimensions|\bcannot be \d",
)
# A backend's checks of its own state say "must" and "should" too, but of things that no caller gives it.
_STATE_OF_A_BACKEND = _any_of(
    r"\b(?:nil|null|nullptr|invariant|MTL[A-Z]\w+|MPSNDArray)\b|\binternal(?::| assert)|\bis a bug\b",
    r"\b(?:command (?:buffer|encoder)|cached graph|buffer offset|metal library)\b|\bstream must\b",
    r"\bbuffer is not large enough\b|\bshould not happen\b|\bfailed to compile\b",
)

_DEMANDS_A_LAYOUT = _any_of(
    r"\b(?:must|should|needs?|requires?|expect(?:s|ed)?|not)\b[^.]{0,60}(?<![\w-])(?:contiguous|aligned)",
    r"\bis_contiguous",
)
# A demand on the tensor that the caller gave for the result, or for one dtype only, was meant for the caller.
_STATED_LAYOUT = _any_of(r"\b(?:out|result)\b|\b(?:on|for|with) (?:u?int|b?float|complex)\d+")
_INNER_WORKINGS = _any_of(
    # One of several kernels for an op, among which PyTorch itself chooses.
    r"\bprefill\b|_(?:\dpass|fast|tiled)_",
    r"\b(?:threadgroup|simdgroup|pipeline state|function state|Placeholder|blit|enum value)\b",
    r"\bkernel failed\b|\binternal error\b|\bshould never\b|\bunreachable\b",
)
_BARE_CHECK = "to be true, but got false"

_MIXED_DTYPES = _any_of(r"expected scalar type \S+ but found|\b(?:same|mixed) (?:scalar |d)?type")
# Most ops promote their operands. These never promised to, though the CPU sometimes does.
_LAYER = re.compile(r"(?:batch|layer|group|instance|rms)_norm|convolution|linear|lstm|gru|rnn|attention")
_MASKS_AND_LENGTHS = {"bool", "int64"}
_NO_ALGORITHM = re.compile(r"[Uu]nable to find (?:an engine|a valid cuDNN algorithm)")


def classify_error(name: str, text: str, op: str = "", dtypes: Collection[str] = ()) -> ErrorKind:
    """The kind of an exception, given its class name and its `str()`.

    For a call that the CPU accepts, `op` and its inputs' `dtypes` settle some errors that words do not.
    """
    if "INTERNAL ASSERT FAILED" in text:
        return "internal-assert"
    if name == "MemoryError" or _OUT_OF_MEMORY.search(text):
        size = _BUFFER_GIB.search(text)
        return "internal-error" if size and int(size[1]) >= _WRAPPED_GIB else "out-of-memory"
    if text.startswith("CUDA error: "):
        return "cuda-error"
    if _FLOAT64.search(text):
        return "float64"
    if name == "NotImplementedError" or _NOT_IMPLEMENTED.search(text):
        return "not-implemented"
    gist = text.strip()[:_LONGEST_GIST].partition("\n")[0]
    if _MIXED_DEVICES.search(gist):
        return "mixed-devices"
    if name != "RuntimeError" and not (_BACKEND.search(gist) or _DTYPE.search(gist)):
        return "exception"  # Python and any library say "unsupported" too.
    return "unsupported" if _refuses_dtypes(gist, op, dtypes) else _by_turn_of_phrase(gist)


def _by_turn_of_phrase(gist: str) -> ErrorKind:
    if _INNER_WORKINGS.search(gist):
        return "internal-error"
    if _REFUSAL.search(gist):
        return "unsupported"
    if _BACKEND.search(gist) and _STATE_OF_A_BACKEND.search(gist):
        return "internal-error"
    if _BACKEND.search(gist) and _REFUSAL_BY_A_BACKEND.search(gist):
        return "unsupported"
    if _DEMANDS_A_LAYOUT.search(gist):
        return "unsupported" if _STATED_LAYOUT.search(gist) and _BARE_CHECK not in gist else "needs-layout"
    return "internal-error" if _BARE_CHECK in gist else "exception"


def _refuses_dtypes(gist: str, op: str, dtypes: Collection[str]) -> bool:
    """With inputs of one floating dtype, these same words come from a bug."""
    if not _LAYER.search(op):
        return False
    if _NO_ALGORITHM.search(gist):
        return any("float" not in dtype and "complex" not in dtype for dtype in dtypes)
    return len(set(dtypes) - _MASKS_AND_LENGTHS) > 1 and bool(_MIXED_DTYPES.search(gist))
