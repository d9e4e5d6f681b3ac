"""Samples of what failing processes print. Samples in one group are one failure."""

import json
from collections import defaultdict
from typing import NamedTuple

from tests.support.commands import ROOT

COLLECTED = ROOT.parent / "shared" / "mps_stderr.jsonl"
HARMLESS_FAMILIES = ("mlir-nonfatal-diagnostic", "fallback-warning")


class Sample(NamedTuple):
    group: str
    family: str
    text: str

    @property
    def harmless(self):
        return self.family in HARMLESS_FAMILIES


def apple(root, file):
    return f"/AppleInternal/Library/BuildRoots/{root}/Library/Caches/com.apple.xbs/Sources/MPS/{file}"


OLD, NEW = "0f1e2d3c-4b5a-11ed-8796-a5b4c3d2e1f0", "4~Qx_7ugA-b2/TemporaryDirectory.k3Zp0q"
OLD_LOCATION = f"(mpsFileLoc): {apple(OLD, 'MPSGraphUtilities.mm')}"
NEW_LOCATION = f"(mpsFileLoc): {apple(NEW, 'MPSGraphUtilities.mm')}"
SAME_TYPE = "error: 'mps.add' op requires the same element type for all operands and results"
COMMAND_BUFFER = (
    "Error: command buffer exited with error status.\n"
    "\tThe Metal Performance Shaders operations encoded on it may not have completed.\n"
    "\tError: \n\t(null)\n\t{}\n\t<AGXG15XFamilyCommandBuffer: 0x12a4f0e10>\n"
)
CUDA_ASSERT = (
    "/src/ATen/native/cuda/Indexing.cu:{}: block: [{},0,0], thread: [96,0,0] Assertion `{}` failed.\n"
    "RuntimeError: CUDA error: device-side assert triggered\n"
)

# The wordings are those of public reports. Paths, numbers and the lines around them are made up.
_GROUPS = {
    ("element type", "mpsgraph-assert"): [
        f"{apple(root, 'MPSGraphExecutable.mm')}:{line}: failed assertion `Incompatible element type for "
        f"parameter at index {index}, mlir module expected element type {want} but received {got}'\n"
        for root, line, index, want, got in [(OLD, 1377, 0, "si32", "f32"), (NEW, 4031, 2, "i1", "bf16")]
    ],
    ("small buffer", "mpsndarray-assert"): [
        f"{apple(OLD, 'MPSNDArray.mm')}:782: failed assertion `[MPSNDArray, initWithBuffer:descriptor:] "
        "Error: buffer is not large enough. Must be 64 bytes\n'\nzsh: abort      python 'a b.py'\n",
        "MPSNDArray.mm:893: failed assertion `[MPSNDArray, initWithBufferImpl:offset:descriptor:] "
        "Error: buffer is not large enough.\r\nMust be 128 bytes'\r\n",
        "MPSNDArray.mm:869: failed assertion [MPSNDArray, initWithBuffer:descriptor:] "
        "Error: buffer is not large enough. Must be 4 bytes\n"
        "/lib/resource_tracker.py:254: UserWarning: leaked\n  warnings.warn('There appear to be %d '\n",
    ],
    ("4 GB", "mpsndarray-assert"): [
        "MPSNDArray.mm:788: failed assertion `[MPSNDArray initWithDevice:descriptor:] "
        "Error: total bytes of NDArray > 2**32'",
        "\x1b[32m 40%\x1b[0m\rMPSNDArray.mm:850: "
        "failed assertion \u2018[MPSTemporaryNDArray initWithDevice:\n"
        "descriptor:isTextureBacked:] Error: total bytes of NDArray > 2**32\u2019",
    ],
    ("encoder", "metal-assert"): [
        f"-[{selector}]:{line}: "
        "failed assertion `A command encoder is already encoding to this command buffer'"
        for selector, line in [
            ("AGXG13GFamilyCommandBuffer blit:", 833),
            ("AGXG15XFamilyCommandBuffer a:", 9),
        ]
    ],
    ("offset validation", "metal-assert"): [
        "failed assertion `Set Buffer Validation\noffset(64) must be < [buffer length](16).\n'\n",
    ],
    ("nil validation", "metal-assert"): ["failed assertion `Set Buffer Validation\nbuffer is nil.\n'\n"],
    ("add of mixed types", "mlir-error"): [
        f"{OLD_LOCATION}:233:0: {SAME_TYPE}\n{OLD_LOCATION}:233:0: note: see current operation: %5\n"
        "MPSGraphExecutable.mm:975: failed assertion `original module failed verification'\n",
        f"{NEW_LOCATION}:43:0: {SAME_TYPE}\nFatal Python error: Segmentation fault\n",
        f"{NEW_LOCATION}:9:0: error: 'anec.equal' op is not supported\n{NEW_LOCATION}:43:0: \n{SAME_TYPE}\n"
        "MPSGraphExecutable.mm:3561: failed assertion `Error: MLIR pass manager failed'\n",
        f"{NEW_LOCATION}:43:0: {SAME_TYPE}\n"
        "MPSGraphComputePackage.mm:180: failed assertion `expected a valid model URL'\n",
    ],
    ("committed", "metal-assert"): [
        f"failed assertion _status < MTLCommandBufferStatusCommitted at line {line} in -[{owner} setEncoder:]"
        for line, owner in [(316, "_MTLCommandBuffer"), (322, "IOGPUMetalCommandBuffer")]
    ],
    ("no pipeline", "metal-assert"): [
        f"MPSLibrary.mm:504: failed assertion `unable to load function ndArrayConvolution2D{chip}.'"
        for chip in ("A14", "A18", "")
    ],
    ("past the end", "nsexception"): [
        "*** Terminating app due to uncaught exception 'NSRangeException', reason: "
        f"'*** -[{array} objectAtIndex:]: index 3 beyond bounds [0 .. 2]'"
        for array in ("__NSArrayM", "__NSArrayI", "__NSSingleObjectArrayI")
    ],
    ("segfault", "segfault"): [
        "Segmentation fault: 11",
        "[1]    402 segmentation fault  python a.py",
        "Process finished with exit code 139 (interrupted by signal 11: SIGSEGV)",
        "fish: Job 1, 'python a.py' terminated by signal SIGSEGV (Address boundary error)",
    ],
    ("channels", "not-implemented"): [
        f"NotImplementedError: Output channels > 65536 not supported at the MPS device. {advice}"
        for advice in ("", "As a temporary fix, you can set a variable.")
    ],
    ("gpu hang", "command-buffer-error"): [
        COMMAND_BUFFER.format("Caused GPU Hang Error (00000003:kIOGPUCommandBufferCallbackErrorHang)"),
        "Execution of the command buffer was aborted due to an error during execution. "
        "Caused GPU Hang Error (IOAF code 3)",
    ],
    ("scatter index", "mlir-error"): [
        f"{NEW_LOCATION}:7:0: error: 'mps.scatter' op "
        f"operand #2 must be tensor of int values, but got '{got}'"
        for got in ("tensor<5xi1>", "tensor<2x3xcomplex<f32>>")
    ],
    ("matmul shapes", "mlir-error"): [
        f'{bar}loc("mps_matmul"("{OLD_LOCATION}":39:0)): error: inner dimensions differ {a} & {b}\n'
        "LLVM ERROR: Failed to infer result type(s).\n"
        for bar, a, b in [("", 3, 4), ("12% 0:00:07", 768, 1024)]
    ],
    ("pass manager", "mpsgraph-assert"): [
        f"{before}MPSGraphExecutable.mm:3561: failed assertion `Error: MLIR pass manager failed'\n"
        for before in ("", f"{NEW_LOCATION}:9:0: error: 'anec.equal' op is not supported\n")
    ],
    ("static type", "c-assert"): [
        f"Assertion failed: (it != types.end()), function getType, file Runtime.h, line {line}."
        for line in (435, 512)
    ],
    ("nil kernel", "nsexception"): [
        "*** Terminating app due to uncaught exception 'NSInvalidArgumentException', reason: "
        f"'*** -[__NSDictionaryM setObject:forKey:]: object cannot be nil (key: floor_{dtype})'\n"
        "libc++abi: terminating due to uncaught exception of type NSException\n"
        for dtype in ("i64", "f16")
    ],
    ("uncaught", "cxx-terminate"): [
        "libc++abi: terminating with uncaught exception of type c10::Error: bad size 3\nframe #0: 0x10",
        "libc++abi: terminating due to uncaught exception of type c10::Error: bad size 40",
        "terminate called after throwing an instance of 'c10::Error'\n  what():  bad size 500\n",
    ],
    ("heap", "heap-corruption"): [
        "free(): invalid next size (fast)\n",
        "double free or corruption (!prev)\n",
        "malloc(): unsorted double linked list corrupted\n",
        "corrupted size vs. prev_size while consolidating\n",
        "python: malloc.c:2379: sysmalloc: Assertion `(old_top == initial_top (av))' failed.\n",
        "Python(71,0x1f3) malloc: *** error for object 0x6000: pointer being freed was not allocated\n",
    ],
    ("gpu timeout", "command-buffer-error"): [
        COMMAND_BUFFER.format(f"Caused GPU Timeout Error (00000002:k{driver}CallbackErrorTimeout)")
        + COMMAND_BUFFER.format("Ignored (for causing prior/excessive GPU errors) (00000004:kIgnored)")
        * times
        for driver, times in [("IOAccel", 0), ("IOGPU", 2)]
    ],
    ("gpu internal 1", "command-buffer-error"): [
        COMMAND_BUFFER.format("Internal Error (00000001:Internal Error)"),
        " ".join(COMMAND_BUFFER.format("Internal Error (00000001:Internal Error)").split()),
    ],
    ("gpu internal 103", "command-buffer-error"): [
        COMMAND_BUFFER.format("Internal Error (00000103:Internal Error)")
    ],
    ("gpu memory", "out-of-memory"): [COMMAND_BUFFER.format("Insufficient Memory (00000008:kOutOfMemory)")],
    ("cuda index", "cuda-assert"): [
        CUDA_ASSERT.format(where, block, "srcIndex < srcSelectDimSize")
        for where, block in [("1255: indexSelectSmallIndex", 0), ("1553: indexSelectLargeIndex", 312)]
    ],
    ("cuda target", "cuda-assert"): [CUDA_ASSERT.format("250: nll_loss", 0, "t >= 0 && t < n_classes")],
    ("host memory", "out-of-memory"): [
        "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\n",
        "RuntimeError: [enforce fail at alloc_cpu.cpp:127] err == 0. DefaultCPUAllocator: "
        "can't allocate memory: you tried to allocate 4000000000000 bytes.",
    ],
    ("undeclared", "shader-compile"): [
        "SyntaxError: failed to compile\n"
        f"program_source:{n}:9: error: use of undeclared identifier 'tmp{n}'\n"
        for n in (7, 31)
    ],
    ("neural engine", "mlir-nonfatal-diagnostic"): [
        f'loc("mps_equal"("{OLD_LOCATION}":253:0)): error: \'anec.equal\' op result #0 must be 4D/5D memref',
    ],
    ("warnings", "fallback-warning"): [
        "a.py:3: UserWarning: The operator 'aten::sgn.out' is not currently supported on the MPS backend "
        "and will fall back to run on the CPU.",
        "a.py:9: UserWarning: could not load the extension: OSError: no such library",
        "AttributeError: _ARRAY_API not found",
        "step 3, error: 0.25",
    ],
}
OWN = [Sample(group, family, text) for (group, family), texts in _GROUPS.items() for text in texts]


def collected():
    """A larger set of real output, if there is one beside the repository."""
    lines = COLLECTED.read_text(encoding="utf-8").splitlines() if COLLECTED.exists() else []
    return [Sample(row["group"], row["family"], row["stderr"]) for row in map(json.loads, lines)]


def assert_one_signature_a_group(signed):
    """`signed` holds pairs of a group and a signature."""
    groups = defaultdict(set)
    for group, signature in signed:
        groups[group].add(signature)
    assert {group: found for group, found in groups.items() if len(found) > 1 or None in found} == {}
    assert len(set.union(*groups.values())) == len(groups), groups
