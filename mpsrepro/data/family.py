"""The families of failure, and what each one means in plain words."""

from msgspec import Struct


class Recognised(Struct, frozen=True):
    family: str
    signature: str
    """One line that is equal for failures of one kind on any machine."""
    message: str
    explanation: str | None = None
    device_error: bool = False
    """The device reported it, so it is a failure even if the process went on to exit with 0."""


EXPLANATIONS = {
    "mpsgraph-assert": "Apple's MPSGraph rejected the graph that PyTorch built or fed, and aborted.",
    "mpsndarray-assert": "PyTorch described a tensor to Metal with a size or layout that Metal rejects.",
    "metal-assert": "A check inside Metal failed, and aborted the process before Python could raise.",
    "c-assert": "A check in native code failed, and aborted the process before Python could raise.",
    "mlir-error": "Apple's graph compiler rejected an op, usually for operands of mixed dtypes or shapes.",
    "llvm-error": "A compiler inside the process gave up and aborted it.",
    "command-buffer-error": "The GPU dropped a batch of work. The process goes on, but results may be wrong.",
    "cuda-assert": "A check in a CUDA kernel failed, often on an index out of range. It is reported late.",
    "cuda-error": "CUDA reports errors late, so the cause may be an earlier op.",
    "nsexception": "Apple's frameworks threw an Objective-C exception, often for a dtype that they lack.",
    "cxx-terminate": "A C++ exception was thrown where nothing could catch it, so Python never saw it.",
    "objc-fork-safety": "macOS killed a forked child. Start workers with the spawn method.",
    "heap-corruption": "Native code damaged the heap. The bad write may lie well before this line.",
    "duplicate-openmp": "Two packages loaded a copy of OpenMP each. This is a fault of the environment.",
    "segfault": "Native code touched memory that it does not own.",
    "bus-error": "Native code touched memory that is misaligned, read-only or no longer mapped.",
    "shader-compile": "The Metal compiler rejected a shader's source.",
    "out-of-memory": "An allocation was refused for lack of memory.",
    "mps-unavailable": "This PyTorch cannot use MPS here: it lacks support, or cannot reach the GPU.",
    "not-implemented": "This build has no kernel for that op, device or dtype.",
    "float64": "MPS has no float64 or complex128. Convert to float32 before moving the tensor.",
    "placeholder-storage": "An MPS op got a tensor that is not on the device. Look for a missing .to('mps').",
    "internal-assert": "One of PyTorch's own invariants broke. That is a bug in PyTorch, whatever the input.",
    "missing-api": "The snippet uses a name or argument that this build may not have.",
}

_LONGEST_SIGNATURE = 240


def of_family(family: str, signature: str, message: str, *, device_error: bool = False) -> Recognised:
    one_line = " ".join(signature.split())[:_LONGEST_SIGNATURE].rstrip()
    return Recognised(family, one_line, message.strip(), EXPLANATIONS.get(family), device_error)
