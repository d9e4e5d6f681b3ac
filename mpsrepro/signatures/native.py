"""Recognise what Metal, CUDA and the C runtimes print when they fail.

Each finder searches for a literal and then looks at a bounded stretch around it, so its time is linear in
the output. None assumes that a message starts a line: progress bars leave theirs unfinished.
"""

import re

from mpsrepro.data.family import Family
from mpsrepro.signatures.cause import Recognised, of_family
from mpsrepro.signatures.generalise import LONGEST_MESSAGE, generalise

COMMAND_BUFFER_FAILED = "command buffer (?:exited with error status|was aborted due to an error)"
CUDA_THREAD = r"block: \[[\d,]{5,40}\], thread: \[[\d,]{5,40}\] Assertion "

_COMMAND_BUFFER_CAUSE = re.compile(r"([A-Z][^\n\t.:]{1,120}?) \((?:([0-9a-f]{8}):|IOAF code (\d+))")
_CUDA_ASSERT = re.compile(rf"{CUDA_THREAD}`([^\n]{{1,500}})` failed")
_METAL_ASSERT = re.compile(r"failed assertion:?\s")
_C_ASSERT = re.compile(
    r"Assertion failed: \(([^\n]{1,500}?)\),\s+function ([^\s,]{1,200}),|Assertion [`']([^\n]{1,500})' failed"
)
_AFTER_DEATH = re.compile(
    r"(?:zsh|fish): |\[\d+\] +\d+ |\bAbort(?:ed| trap|$)|Fatal Python error|Process finished|\S*: line \d+: "
    r"|\S*\.py:\d+: |^Traceback |\n\s*\n",
    re.MULTILINE,
)
_CLOSING_QUOTE = re.compile(r"['`\u2019]\.?[ \t]*$", re.MULTILINE)
# Apple renames these selectors between releases of macOS, and keeps the words that follow.
_ASSERT_PREAMBLE = re.compile(r"^(?:\(null\)\W*)?(?:-?\[[^\]]*\]:?\s*(?=[Ee]rror))?(?:[Ee]rror:\s*)?")
_ERROR_LINE = re.compile(r"error: ([^\n]{1,1000})")
_MLIR_WORDING = re.compile(r"\W?mps\w*\.\w+\W? op |input types \W?tensor")
_MLIR_LABEL = re.compile(r"loc\(\W(\w+)\W\(")
# The Neural Engine's compiler complains about what it cannot take, and the GPU then runs it.
_NEURAL_ENGINE = re.compile(r"\banec\.|\bANE")
_VERDICT_ON_MODULE = re.compile(
    r"module failed verification|MLIR pass manager failed|LLVM ERROR|expected a valid model URL"
)
_LLVM_ERROR = re.compile(r"LLVM ERROR: [^\n]{1,500}")
_NSEXCEPTION = re.compile(r"uncaught exception \W(\w{1,100})\W, reason: \W(?:\*\*\* )?([^\n]{1,1000})")
_TERMINATE = re.compile(
    r"terminating (?:with|due to) uncaught exception of type ([\w:]{0,200}\w)(?:: ([^\n]{1,1000}))?"
    r"|terminate called after throwing an instance of '([^'\n]{1,200})'(?:\s{1,9}what\(\): +([^\n]{1,1000}))?"
    r"|terminate called (?:without an active exception|recursively)"
)
_SHADER_ERROR = re.compile(r"program_source:\d{1,9}:\d{1,9}: (?:fatal )?error: ([^\n]{1,500})")

# Family, wording and signature of the failures whose details are chance.
_FIXED_SIGNATURES = [
    (family, re.compile(wording), signature)
    for family, wording, signature in [
        (
            Family.HEAP_CORRUPTION,
            r"(?:free|malloc|realloc|munmap_chunk|malloc_consolidate|mremap_chunk|tcache_thread_shutdown)"
            r"\(\): (?:invalid|corrupt|double|unaligned|unsorted|memory|mismatch|smallbin|largebin|too many)"
            r"[^\n]{0,80}|double free or corruption|corrupted (?:size vs\. prev_size|double-linked list)"
            r"|Fatal glibc error: malloc|malloc\.c:\d{1,9}: \w{1,40}: Assertion"
            r"|malloc: (?:\*\*\* error for object|Heap corruption|Incorrect checksum|Double free)[^\n]{0,99}",
            "heap corruption",
        ),
        (
            Family.OBJC_FORK_SAFETY,
            r"may have been in progress in another thread when fork\(\) was called",
            "Objective-C runtime used after fork",
        ),
        (Family.DUPLICATE_OPENMP, r"OMP: Error #15: [^\n]{0,200}", "OpenMP initialised twice"),
    ]
]
_FATAL_SIGNALS = [
    (
        family,
        signal,
        re.compile(rf"(?m)(?:^|(?:\d|zsh:|Python error:) )(?i:{words})|by signal [\d: ]{{0,5}}{signal}"),
    )
    for family, signal, words in [
        (Family.SEGFAULT, "SIGSEGV", "segmentation fault"),
        (Family.BUS_ERROR, "SIGBUS", "bus error"),
    ]
]


def device_error(output: str) -> Recognised | None:
    """The first error from the GPU itself, for choice one that this process caused. Others follow from it."""
    if match := _CUDA_ASSERT.search(output):
        signature = f"device-side assert: {generalise(match[1])}"
        return of_family(Family.CUDA_ASSERT, signature, f"device-side assert: {match[1]}", device_error=True)
    errors = (
        _command_buffer_error(match[0], output[match.end() : match.end() + LONGEST_MESSAGE])
        for match in re.finditer(COMMAND_BUFFER_FAILED, output)
    )
    return min(errors, key=lambda error: error.family == Family.GPU_VICTIM, default=None)


def cause_of_abort(output: str) -> Recognised | None:
    """What native code said before it died."""
    finders = (_with_fixed_signature, _metal_assert, _c_assert, _nsexception, _terminate, _llvm_error)
    last_words = next(filter(None, (find(output) for find in finders)), None)
    if last_words is None or _VERDICT_ON_MODULE.search(last_words.message):
        return _mlir_error(output) or last_words
    return last_words


def shader_error(output: str) -> Recognised | None:
    if match := _SHADER_ERROR.search(output):
        gist = generalise(re.sub(r"(?<=[a-z])\d+\b", "", match[1]))  # Generated variables are numbered.
        return of_family(Family.SHADER_COMPILE, f"shader does not compile: {gist}", match[0])
    return None


def fatal_signal(output: str) -> Recognised | None:
    """A death reported by faulthandler or by a shell, as when the repro's own child crashed."""
    for family, signal, wording in _FATAL_SIGNALS:
        if wording.search(output):
            return of_family(family, signal, f"died of {signal}")
    return None


def _command_buffer_error(headline: str, report: str) -> Recognised:
    cause = _COMMAND_BUFFER_CAUSE.search(report)
    if cause is None:
        return of_family(Family.COMMAND_BUFFER_ERROR, "command buffer error", headline, device_error=True)
    words = cause[1]
    code = f"{int(cause[2], 16):x}" if cause[2] else f"{int(cause[3]):x}"
    family = Family.OUT_OF_MEMORY if "Insufficient Memory" in words else Family.COMMAND_BUFFER_ERROR
    if "victim of GPU error" in words:
        family = Family.GPU_VICTIM
    # Only an internal error needs its code to be told from another.
    signature = f"command buffer error: {generalise(words)}" + (
        f" (code {code})" if "Internal" in words else ""
    )
    return of_family(family, signature, f"{headline}: {words} (code {code})", device_error=True)


def _with_fixed_signature(output: str) -> Recognised | None:
    for family, wording, signature in _FIXED_SIGNATURES:
        if match := wording.search(output):
            return of_family(family, signature, match[0])
    return None


def _metal_assert(output: str) -> Recognised | None:
    match = _METAL_ASSERT.search(output)
    if match is None:
        return None
    claim = _asserted_text(output[match.end() : match.end() + LONGEST_MESSAGE])
    source = _line_before(output, match.start()).rpartition("/")[2]
    family = Family.METAL_ASSERT
    if "MPSGraph" in source or "MPSRuntime" in source:
        family = Family.MPSGRAPH_ASSERT
    elif "MPSNDArray.mm" in source:
        family = Family.MPSNDARRAY_ASSERT
    signature = f"failed assertion: {generalise(_ASSERT_PREAMBLE.sub('', claim))}"
    return of_family(family, signature, f"failed assertion: {claim}")


def _asserted_text(following: str) -> str:
    """The text up to its closing quote, which may be lines away. Without one, the first line."""
    text = _AFTER_DEATH.split(following.lstrip().lstrip("`'\u2018"), maxsplit=1)[0]
    closing = _CLOSING_QUOTE.search(text)
    quoted = closing is not None and following.lstrip().startswith(("`", "'", "\u2018"))
    if closing and (quoted or "\n" not in text[: closing.start()].strip()):
        return " ".join(text[: closing.start()].split())
    return text.partition("\n")[0].strip()


def _c_assert(output: str) -> Recognised | None:
    if match := _C_ASSERT.search(output):
        where = f" in {match[2]}" if match[2] else ""
        claim = f"failed assertion{where}: {match[1] or match[3]}"
        return of_family(Family.C_ASSERT, generalise(claim), claim)
    return None


def _nsexception(output: str) -> Recognised | None:
    if match := _NSEXCEPTION.search(output):
        message = f"uncaught {match[1]}: {_CLOSING_QUOTE.sub('', match[2])}"
        return of_family(Family.NSEXCEPTION, generalise(message), message)
    return None


def _terminate(output: str) -> Recognised | None:
    match = _TERMINATE.search(output)
    if match is None:
        return None
    thrown = (match[1] or match[3] or "").replace("::__1", "")
    message = f"uncaught {thrown}: {match[2] or match[4] or ''}".rstrip(": ") if thrown else match[0]
    if thrown == "std::bad_alloc":
        return of_family(Family.OUT_OF_MEMORY, "out of memory on the CPU", message)
    return of_family(Family.CXX_TERMINATE, generalise(message), message)


def _llvm_error(output: str) -> Recognised | None:
    match = _LLVM_ERROR.search(output)
    return of_family(Family.LLVM_ERROR, generalise(match[0]), match[0]) if match else None


def _mlir_error(output: str) -> Recognised | None:
    """The diagnostic alone makes the signature: it may end in either of two assertions, or in a segfault."""
    for match in _ERROR_LINE.finditer(output):
        complaint = match[1].partition("(mpsFileLoc)")[0].partition("LLVM ERROR")[0].strip()
        location = _line_before(output, match.start())
        from_mlir = _MLIR_WORDING.match(complaint) or "mpsFileLoc" in location
        if from_mlir and not _NEURAL_ENGINE.search(complaint):
            label = _MLIR_LABEL.search(location)
            message = f"{label[1]}: {complaint}" if label and " op " not in complaint else complaint
            return of_family(Family.MLIR_ERROR, generalise(message), message)
    return None


def _line_before(output: str, position: int) -> str:
    return output[max(0, position - 600) : position].rstrip().rpartition("\n")[2]
