"""Tell from a process's output, or from an exception, which failure this is. See docs/signatures.md."""

import re

from mpsrepro.data.outcome import Outcome
from mpsrepro.signatures import native
from mpsrepro.signatures.cause import Recognised
from mpsrepro.signatures.exceptions import printed_exception
from mpsrepro.signatures.generalise import TERMINAL_CODES

DEVICE_ERROR = re.compile(f"{native.COMMAND_BUFFER_FAILED}|{native.CUDA_THREAD}".encode())
"""Finds the output that makes a failure of a clean exit, and so must survive a limit on output."""


def recognise(output: str, signal: str | None = None) -> Recognised | None:
    """The failure that `output` tells of, or None if it holds only warnings and harmless diagnostics.

    `signal` is the one that killed the process, if any. An exception can lead to an abort, but one that was
    printed before any other signal had been handled, and is not its cause.
    """
    output = TERMINAL_CODES.sub("", output).replace("\r\n", "\n").replace("\r", "\n")
    # From cause to symptom.
    return (
        native.device_error(output)
        or native.cause_of_abort(output)
        or native.shader_error(output)
        or native.fatal_signal(output)
        or (printed_exception(output) if signal in (None, "SIGABRT") else None)
    )


def reported_by_device(outcome: Outcome) -> bool:
    """Whether the failure is an error that the device wrote to standard error, as Metal does."""
    said = recognise(outcome.stderr) if outcome.verdict == "error" else None
    return said is not None and said.device_error
