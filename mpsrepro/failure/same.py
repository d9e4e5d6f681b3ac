"""The one rule for whether two outcomes show the same failure: same kind, at the same place."""

from mpsrepro.data.outcome import Op, Outcome

# The message is all that tells one absent kernel or API from another, so it may not drift.
_ABSENCES = {"not-implemented", "missing-api", "float64"}
# Crashes that came with a reason.
_DIAGNOSED_CRASHES = {
    "mpsgraph-assert",
    "mpsndarray-assert",
    "metal-assert",
    "c-assert",
    "mlir-error",
    "llvm-error",
    "nsexception",
    "cxx-terminate",
    "objc-fork-safety",
    "duplicate-openmp",
    "command-buffer-error",
    "cuda-assert",
}
# An allocator that finds its heap damaged may abort or trap without a word.
_STRAY_WRITE_SIGNALS = {"SIGSEGV", "SIGBUS", "SIGABRT", "SIGTRAP"}
# Classes that PyTorch split off from RuntimeError, and that older builds raise under that name.
_ONCE_RUNTIME_ERROR = {"AcceleratorError", "LinAlgError", "_LinAlgError", "OutOfMemoryError"}


def same_failure(a: Outcome, b: Outcome, *, same_source: bool = True) -> bool:
    """With `same_source`, one script ran on two builds: its lines compare, and the wording may drift.

    Without it, two scripts ran on one build: lines mean nothing, so the op and the signature decide.
    """
    if not a.failed or a.verdict != b.verdict:
        return False
    if a.verdict == "memory":
        return True  # The allocation that is refused is rarely the one at fault.
    if a.op and b.op and _operation(a.op) != _operation(b.op):
        return False
    same_op = a.op is not None and b.op is not None
    if not same_source:
        return _same_cause(a, b) or (same_op and a.verdict in ("mismatch", "timeout", "leak"))
    if a.line is None or b.line is None:
        return _same_cause(a, b) or (same_op and _same_kind(a, b))
    if not _same_line(a, b):
        return a.family == b.family == "heap-corruption"  # It is noticed at any later allocation.
    return _same_cause(a, b) or _same_kind(a, b)


def _operation(op: Op) -> str:
    """`aten.clamp_.Tensor` and `aten.clamp.out` are both `aten.clamp`."""
    return ".".join(op.name.replace("::", ".").split(".")[:2]).removesuffix("_")


def _same_line(a: Outcome, b: Outcome) -> bool:
    """Watching moves a late error's line back to its op, but an old build cannot be watched."""
    if a.line == b.line:
        return True
    return not (a.op and b.op) and _raised_at(a) == _raised_at(b)


def _raised_at(outcome: Outcome) -> int | None:
    own_lines = [frame.line for frame in outcome.stack if frame.file == outcome.stack[0].file]
    return own_lines[-1] if own_lines and outcome.op else outcome.line


def _same_cause(a: Outcome, b: Outcome) -> bool:
    if _is_memory_fault(a) and _is_memory_fault(b):
        return True
    if a.signature is None or b.signature is None:
        return a.signature == b.signature and a.signal == b.signal and _same_kind(a, b)
    return a.signature == b.signature


def _is_memory_fault(outcome: Outcome) -> bool:
    """One stray write ends in SIGSEGV, SIGBUS or the allocator's abort, by chance."""
    faulted = outcome.signal in ("SIGSEGV", "SIGBUS") and outcome.family not in _DIAGNOSED_CRASHES
    return faulted or outcome.family == "heap-corruption"


def _same_kind(a: Outcome, b: Outcome) -> bool:
    if a.verdict == "crash":
        if {a.family, b.family} & _DIAGNOSED_CRASHES:
            return a.family == b.family
        return a.signal == b.signal or {a.signal, b.signal} <= _STRAY_WRITE_SIGNALS
    if a.verdict == "error":
        return a.family == b.family and a.family not in _ABSENCES and _exception(a) == _exception(b)
    return True


def _exception(outcome: Outcome) -> str | None:
    return "RuntimeError" if outcome.exception in _ONCE_RUNTIME_ERROR else outcome.exception
