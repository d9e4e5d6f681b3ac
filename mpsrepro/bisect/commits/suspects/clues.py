"""What a failure says about where to look."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from msgspec import Struct

from mpsrepro.bisect.commits.suspects.terms import IDENTIFIER, bare, is_telling, phrases, stem, words
from mpsrepro.data.outcome import Outcome, TensorLayout
from mpsrepro.data.repro import Repro

_CALL = re.compile(r"\.(\w+)\(")
_OP_IN_MESSAGE = re.compile(r"aten(?:::|\.)(\w+)")
_SOURCE_FILE = re.compile(r"\b\w+\.(?:mm|cpp|h|cu|cuh|metal|py)\b")
_FOLDERS = re.compile(r"(?<!\S)\S*/")
_SETTING = re.compile(r"=\s*torch\.(\w+)(?![\w.(])")
# Nearly every repro makes its inputs and checks its result with these.
_SCAFFOLDING = re.compile(
    "allclose|arange|assert_close|device|empty|equal|format|full|is_available|item|manual_seed|numpy|"
    "ones|rand|randint|randn|randn_like|reshape|synchronize|to|tolist|zeros"
)
_ON_FAILING_LINE = 0.8
_ELSEWHERE_IN_SCRIPT = 0.6
_LONGEST_MESSAGE = 1000


class Clues(Struct, frozen=True, kw_only=True):
    device: str
    ops: dict[str, float]
    """Bare names, each with how sure it is to be the failing op."""
    terms: dict[str, str]
    """Words of the message and for the inputs' layout, by their stems."""
    phrases: set[str]
    files: set[str]
    """The names of source files in the message or the traceback."""
    vocabulary: set[str]
    """Every word of the repro and its traceback, which tells what parts of PyTorch it uses."""
    is_fix: bool


def clues_from(failure: Outcome, repro: Repro, *, is_fix: bool) -> Clues:
    message = _FOLDERS.sub("", (failure.message or "")[:_LONGEST_MESSAGE])
    inputs = failure.op.inputs if failure.op else ()
    described = " ".join([message, *_SETTING.findall(repro.source), *map(_describe, inputs)])
    in_torch = [frame.file.rpartition("/torch/")[2] for frame in failure.stack if "/torch/" in frame.file]
    in_torch = [path for path in in_torch if not path.startswith("testing/")]
    return Clues(
        device=(failure.device or "cpu").partition(":")[0],
        ops={op: weight for op, weight in _ops(failure, repro) if op},
        terms={stem(word): word for word in words(described) if is_telling(word)},
        phrases=phrases(message),
        files={*_SOURCE_FILE.findall(message), *(PurePath(path).name for path in in_torch)} - {"__init__.py"},
        vocabulary=set(words(" ".join({*IDENTIFIER.findall(repro.source), *in_torch, message}))),
        is_fix=is_fix,
    )


def _ops(failure: Outcome, repro: Repro) -> Iterator[tuple[str, float]]:
    """Least sure first. Without a watched op, the script's calls stand in."""
    if failure.op:
        yield bare(failure.op.parsed.packet), 1.0
        return
    failing = repro.source.split("\n")[failure.line - 1 : failure.line] if failure.line else []
    for text, weight in ((repro.source, _ELSEWHERE_IN_SCRIPT), ("".join(failing), _ON_FAILING_LINE)):
        yield from ((bare(name), weight) for name in _CALL.findall(text) if not _SCAFFOLDING.fullmatch(name))
    yield from ((bare(name), 1.0) for name in _OP_IN_MESSAGE.findall(failure.message or ""))


def _describe(tensor: TensorLayout) -> str:
    """In the words that a commit about such inputs would use."""
    traits = {
        "integer integral": "int" in tensor.dtype,
        tensor.dtype: tensor.dtype != "float32",
        "strided contiguous gather view": not _is_contiguous(tensor),
        "offset view": bool(tensor.offset),
        "empty": 0 in tensor.shape,
    }
    return " ".join(text for text, applies in traits.items() if applies)


def _is_contiguous(tensor: TensorLayout) -> bool:
    expected = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride or ()), strict=False):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True
