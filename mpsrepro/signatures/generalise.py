"""Take out of a message whatever differs between two sightings of one failure."""

import re

LONGEST_MESSAGE = 2000
"""No rule sees more than this, which keeps their cost bounded whatever a snippet prints."""

TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")

# Stands for a value while the rules run. Unlike "N", it cannot be mistaken for a part of a word.
_VALUE = "\ue000"

_SIZED_TYPE = r"[su]?i(?:1|4|8|16|32|64)|b?f(?:16|32|64)|(?:b?float|q?u?int|complex)\d+(?:_t|_e\dm\d\w*)?"
_SCALAR_TYPE = r"(?:Complex)?(?:Half|Float|Double)|B?Float\d+\w*|Q?U?Int\d*|Long|Short|Char|Byte|Bool"
_C_TYPE = r"(?:(?:un)?signed )?(?:long long|(?:long |short )?int|char)|b?float|double|bool"
_ELEMENT_TYPE = rf"""
    \b(?:c10::)?complex<[\w:]+>
  | \btorch\.(?:half|long|short|cfloat|cdouble)\b
  | \b(?:torch\.(?:cuda\.|mps\.)?|c10::|at::k?|MPSDataType|MPS|CPU|CUDA)?
    (?:{_SIZED_TYPE}|(?:{_SCALAR_TYPE})(?:Tensor|Type)?|{_C_TYPE.replace(" ", "[ ]")})\b
  | (?<=_)(?:(?:{_SIZED_TYPE}|b?float|half|long|u?int|short|u?char|bool)_?)+\b
"""

_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"[`\"\u2018\u2019\u201c\u201d]", "'"),
        (r"(?<!\w)'[^'\s]*[/\\][^']*'(?::\d+)*", "<path>"),
        (r"(?<![\w>)\]/])(?:\w+:/|~|\.\.?)?/[\w.~][^\s'(),]*", "<path>"),
        (r"(?<![\w./-])[\w./-]+\.(?:py|mm?|cc?|cpp|cuh?|h|hpp|metal)\b(?::\d+)*", "<path>"),
        (r",? (?:at )?line \d+", ""),
        (r"\b(tensor|memref|vector)<(?:[^<>]|<[^<>]*>)*>", r"\1"),
        # The classes behind a protocol, and the kernels, vary with the chip.
        (r"\b(?:AGX|GFX|IOGPU|IOAccel|_MTL|MTLDebug|MTLIGAccel)\w*?(Command[A-Z]\w+|Device|Buffer)\b", r"\1"),
        (r"(?<=\w{8})A1\d\b", ""),
        (r"\b__NS\w*?(Array|Dictionary)\w*", r"NS\1"),
        (r"\b(mps|cuda|cpu):\d+", r"\1"),
        (f"(?x){_ELEMENT_TYPE}", "<dtype>"),
        (r"\b0x[0-9a-fA-F]+|\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b", _VALUE),
        (r"(?<![\w.])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{12,}\b|(?<=_)\d+\b", _VALUE),
        (
            r"(?<![\w.])[-+]?\d+(?:\.\d*)*(?<!\.)(?:\.(?=[,\])]))?(?:e[-+]?\d+)?(?:x\d+)*"
            r"(?: ?(?:[KMGT]i?B|bytes?)|j|ms|s)?(?!\w)",
            _VALUE,
        ),
        (r"-?\b(?:nan|inf)\b|\b(?:True|False)\b(?=[,\])])|\btorch\.Size", _VALUE),
        (r"(?<!\w)'|'(?!\w)", ""),
    ]
]

_PRINTED_ARRAY = re.compile(r"\b(tensor|array)\((?:[-\[\d]|nan|inf|True|False|indices=).*", re.DOTALL)
_BRACKETED_VALUES = re.compile(rf"[\[({{] ?{_VALUE}[{_VALUE},. ]*[\])}}]|\[\]")
_RUN_OF_VALUES = re.compile(rf"{_VALUE}(?:(?:[, ]| x |\.\.\.)*{_VALUE})*")


def generalise(message: str) -> str:
    """The message on one line, without paths, addresses, sizes, values or element types."""
    text = TERMINAL_CODES.sub("", message[:LONGEST_MESSAGE])
    text = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    text = _PRINTED_ARRAY.sub(r"\1", text)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return " ".join(_merge_values(text).split()).strip(" .:,")


def _merge_values(text: str) -> str:
    """Write a number, a shape and a nested list alike, so that neither rank nor length shows."""
    merged = 1
    while merged:
        text, merged = _BRACKETED_VALUES.subn(_VALUE, text)
    return re.sub(rf"(?<=[^\W_]){_VALUE}", " N", _RUN_OF_VALUES.sub(_VALUE, text)).replace(_VALUE, "N")
