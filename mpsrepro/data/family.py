"""The kinds of failure and of skip, what each one means, and the groups that rules ask about."""

from enum import StrEnum
from typing import NamedTuple

from mpsrepro.probe.protocol.events import FindingKind


class Family(StrEnum):
    """The values stand in the JSON, and in journals, so none may change."""

    # Native code said why it failed.
    MPSGRAPH_ASSERT = "mpsgraph-assert"
    MPSNDARRAY_ASSERT = "mpsndarray-assert"
    METAL_ASSERT = "metal-assert"
    C_ASSERT = "c-assert"
    MLIR_ERROR = "mlir-error"
    LLVM_ERROR = "llvm-error"
    COMMAND_BUFFER_ERROR = "command-buffer-error"
    CUDA_ASSERT = "cuda-assert"
    NSEXCEPTION = "nsexception"
    CXX_TERMINATE = "cxx-terminate"
    OBJC_FORK_SAFETY = "objc-fork-safety"
    DUPLICATE_OPENMP = "duplicate-openmp"
    SHADER_COMPILE = "shader-compile"

    # The process died, or was stopped, without a reason.
    HEAP_CORRUPTION = "heap-corruption"
    SEGFAULT = "segfault"
    BUS_ERROR = "bus-error"
    SIGNAL = "signal"
    TIMEOUT = "timeout"
    MEMORY_LIMIT = "memory-limit"
    EXIT_STATUS = "exit-status"

    # Exceptions.
    OUT_OF_MEMORY = "out-of-memory"
    MPS_UNAVAILABLE = "mps-unavailable"
    NOT_IMPLEMENTED = "not-implemented"
    UNSUPPORTED = "unsupported"
    FLOAT64 = "float64"
    MIXED_DEVICES = "mixed-devices"
    PLACEHOLDER_STORAGE = "placeholder-storage"
    INTERNAL_ASSERT = "internal-assert"
    INTERNAL_ERROR = "internal-error"
    NEEDS_LAYOUT = "needs-layout"
    CUDA_ERROR = "cuda-error"
    MISSING_API = "missing-api"
    ASSERTION = "assertion"
    EXCEPTION = "exception"

    # Found by watching, or by `--leak`.
    OP_VALUES = "op-values"
    OP_SHAPE = "op-shape"
    OP_DTYPE = "op-dtype"
    OP_OUTSIDE = "op-outside"
    OP_INPUT = "op-input"
    OP_RANDOM = "op-random"
    OP_ACCEPTS = "op-accepts"
    OP_RACE = "op-race"
    UNWAITED_COPY = "unwaited-copy"
    PRINTED = "printed"
    LEAK = "leak"

    # Reasons for a `skip`.
    BUILD = "build"
    IMPORT = "import"
    TOO_OLD = "too-old"
    SYNTAX = "syntax"
    NO_DEVICE = "no-device"
    MISSING_MODULE = "missing-module"
    SANDBOX = "sandbox"
    NO_SANDBOX = "no-sandbox"
    USAGE = "usage"
    TESTS_SKIPPED = "tests-skipped"
    UNREADABLE = "unreadable"
    INTERRUPTED = "interrupted"
    WATCHING = "watching"
    LEAK_UNMEASURED = "leak-unmeasured"
    GPU_VICTIM = "gpu-victim"
    FULL_DISK = "full-disk"
    CLUSTER = "cluster"
    INTERNAL = "internal"


EXPLANATIONS = {
    Family.MPSGRAPH_ASSERT: ("Apple's MPSGraph rejected the graph that PyTorch built or fed, and aborted."),
    Family.MPSNDARRAY_ASSERT: (
        "PyTorch described a tensor to Metal with a size or layout that Metal rejects."
    ),
    Family.METAL_ASSERT: ("A check inside Metal failed, and aborted the process before Python could raise."),
    Family.C_ASSERT: ("A check in native code failed, and aborted the process before Python could raise."),
    Family.MLIR_ERROR: (
        "Apple's graph compiler rejected an op, usually for operands of mixed dtypes or shapes."
    ),
    Family.LLVM_ERROR: ("A compiler inside the process gave up and aborted it."),
    Family.COMMAND_BUFFER_ERROR: (
        "The GPU dropped a batch of work. The process goes on, but results may be wrong."
    ),
    Family.CUDA_ASSERT: (
        "A check in a CUDA kernel failed, often on an index out of range. It is reported late."
    ),
    Family.CUDA_ERROR: ("CUDA reports errors late, so the cause may be an earlier op."),
    Family.NSEXCEPTION: (
        "Apple's frameworks threw an Objective-C exception, often for a dtype that they lack."
    ),
    Family.CXX_TERMINATE: (
        "A C++ exception was thrown where nothing could catch it, so Python never saw it."
    ),
    Family.OBJC_FORK_SAFETY: ("macOS killed a forked child. Start workers with the spawn method."),
    Family.HEAP_CORRUPTION: ("Native code damaged the heap. The bad write may lie well before this line."),
    Family.DUPLICATE_OPENMP: (
        "Two packages loaded a copy of OpenMP each. This is a fault of the environment."
    ),
    Family.SEGFAULT: ("Native code touched memory that it does not own."),
    Family.BUS_ERROR: ("Native code touched memory that is misaligned, read-only or no longer mapped."),
    Family.SHADER_COMPILE: ("The Metal compiler rejected a shader's source."),
    Family.OUT_OF_MEMORY: ("An allocation was refused for lack of memory."),
    Family.MPS_UNAVAILABLE: ("This PyTorch cannot use MPS here: it lacks support, or cannot reach the GPU."),
    Family.NOT_IMPLEMENTED: ("This build has no kernel for that op, device or dtype."),
    Family.UNSUPPORTED: ("The op refuses that dtype, size, layout or option."),
    Family.MIXED_DEVICES: ("A tensor is not on the device where it is needed. Look for a missing .to()."),
    Family.FLOAT64: ("MPS has no float64 or complex128. Convert to float32 before moving the tensor."),
    Family.PLACEHOLDER_STORAGE: (
        "An MPS op got a tensor that is not on the device. Look for a missing .to('mps')."
    ),
    Family.INTERNAL_ASSERT: (
        "One of PyTorch's own invariants broke. That is a bug in PyTorch, whatever the input."
    ),
    Family.INTERNAL_ERROR: ("The message is about a kernel's inner workings, in which a program has no say."),
    Family.NEEDS_LAYOUT: ("A kernel needs its tensors laid out in a certain way, and was given others."),
    Family.OP_ACCEPTS: (
        "The call is a mistake, and the device should raise as the CPU does. What it gave instead is junk."
    ),
    Family.OP_RACE: ("The op is right when it runs alone and is waited for, but the program does neither."),
    Family.UNWAITED_COPY: (
        "A non_blocking copy returns before it is done. Synchronise the device before its memory is used."
    ),
    Family.MISSING_API: ("The snippet uses a name or argument that this build may not have."),
}

CRASHES_WITH_A_REASON = frozenset(
    {
        Family.MPSGRAPH_ASSERT,
        Family.MPSNDARRAY_ASSERT,
        Family.METAL_ASSERT,
        Family.C_ASSERT,
        Family.MLIR_ERROR,
        Family.LLVM_ERROR,
        Family.NSEXCEPTION,
        Family.CXX_TERMINATE,
        Family.OBJC_FORK_SAFETY,
        Family.DUPLICATE_OPENMP,
        Family.COMMAND_BUFFER_ERROR,
        Family.CUDA_ASSERT,
    }
)
WORDLESS = frozenset(
    {
        Family.SEGFAULT,
        Family.BUS_ERROR,
        Family.SIGNAL,
        Family.HEAP_CORRUPTION,
        Family.TIMEOUT,
        Family.MEMORY_LIMIT,
        Family.OUT_OF_MEMORY,
        Family.CUDA_ERROR,
    }
)
"""They come with no words that would tell one cause from another."""
UNSUPPORTED = frozenset({Family.NOT_IMPLEMENTED, Family.UNSUPPORTED, Family.FLOAT64})
"""The device says, in good order, that it does not do this."""
LIMITS = UNSUPPORTED | {Family.OUT_OF_MEMORY}
"""A sound device raises these too, and a program may catch them and go another way."""
ON_TWO_DEVICES = frozenset({Family.MIXED_DEVICES, Family.PLACEHOLDER_STORAGE})
LACKS_A_FEATURE = UNSUPPORTED | {Family.MISSING_API}
"""The build has no such kernel, dtype, function or argument."""
SET_UP_WRONGLY = frozenset({Family.DUPLICATE_OPENMP, Family.OBJC_FORK_SAFETY})
RAISED_BY_ANYONE = frozenset({Family.ASSERTION, Family.EXCEPTION, Family.EXIT_STATUS, Family.MISSING_API})
"""A repro can fail so by itself, with no fault in torch."""
FROM_THE_INSIDE = frozenset({Family.INTERNAL_ASSERT, Family.INTERNAL_ERROR, Family.NEEDS_LAYOUT})
"""Exceptions that tell of PyTorch's insides, and not of what the program asked for."""
MOMENTARY = frozenset(
    {
        Family.BUILD,
        Family.IMPORT,
        Family.NO_DEVICE,
        Family.INTERRUPTED,
        Family.GPU_VICTIM,
        Family.FULL_DISK,
        Family.CLUSTER,
        Family.INTERNAL,
    }
)
"""Reasons for a `skip` that may be gone at the next try, with nothing changed."""
PYTORCHS_OWN = frozenset(
    {
        Family.INTERNAL_ASSERT,
        Family.MPSGRAPH_ASSERT,
        Family.MPSNDARRAY_ASSERT,
        Family.METAL_ASSERT,
        Family.MLIR_ERROR,
    }
)
"""No input should cause these."""
CUT_SHORT = frozenset(
    {Family.SANDBOX, Family.MISSING_MODULE, Family.NO_DEVICE, Family.TESTS_SKIPPED, Family.INTERRUPTED}
)
"""Reasons for a `skip` that may come after ops have run. What those showed still counts."""


class WrongResult(NamedTuple):
    family: Family
    words: str
    """As in a signature, after the op's name and a colon."""
    clause: str | None = None
    """As in a title, with the op as its subject, where `words` will not do."""


WRONG_RESULTS: dict[FindingKind, WrongResult] = {
    "values": WrongResult(Family.OP_VALUES, "wrong values", "returns wrong values"),
    "shape": WrongResult(Family.OP_SHAPE, "wrong shape", "returns the wrong shape"),
    "dtype": WrongResult(Family.OP_DTYPE, "wrong dtype", "returns the wrong dtype"),
    "outside": WrongResult(Family.OP_OUTSIDE, "writes outside its view"),
    "input": WrongResult(Family.OP_INPUT, "changes its input"),
    "accepts": WrongResult(
        Family.OP_ACCEPTS, "accepts what the CPU refuses", "accepts a call that the CPU refuses"
    ),
    "random": WrongResult(Family.OP_RANDOM, "wrong random values", "draws wrong random values"),
    "repeats": WrongResult(Family.OP_RANDOM, "repeats its random values"),
    "seed": WrongResult(Family.OP_RANDOM, "ignores the seed"),
    "state": WrongResult(Family.OP_RANDOM, "ignores a restored generator state"),
    "distribution": WrongResult(Family.OP_RANDOM, "wrong distribution", "draws from the wrong distribution"),
    "dropout": WrongResult(Family.OP_VALUES, "wrong values with dropout", "gives wrong values with dropout"),
    "race": WrongResult(Family.OP_RACE, "races with other work"),
    "unwaited": WrongResult(
        Family.UNWAITED_COPY, "is used before it has finished", "has not finished when its memory is used"
    ),
}
"""The findings that make a `mismatch`."""
