"""Reading stacks out of text: faulthandler's dumps and Python's tracebacks."""

import os
import re
import signal

from mpsrepro.data.outcome import Frame
from mpsrepro.probe.protocol.request import PROBE_FOLDER

_THREAD = re.compile(r"^(Current thread|Thread|Stack)\b.*most recent call first\):$", re.MULTILINE)
_DUMPED_FRAME = re.compile(r'^  File "(.{1,2000})", line (\d{1,9}) in (.*)$', re.MULTILINE)
_PRINTED_FRAME = re.compile(r'^  File "(.{1,2000})", line (\d{1,9}), in (.*)$', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")
_FATAL = "Fatal Python error: "
_TRACEBACK = "Traceback (most recent call last):"
_TRAP = "Trace/BPT trap"
_SIGNALS = {
    "Aborted": signal.SIGABRT,
    "Segmentation fault": signal.SIGSEGV,
    "Bus error": signal.SIGBUS,
    "Illegal instruction": signal.SIGILL,
    "Floating": signal.SIGFPE,
    _TRAP: signal.SIGTRAP,
}


def with_trap(dump: str, trap: str) -> str:
    """Add the dump of a SIGTRAP, under the heading that faulthandler gives only to other signals."""
    return f"{dump}{_FATAL}{_TRAP}\n\n{trap}" if trap else dump


def fatal_signal(dump: str) -> signal.Signals | None:
    return next((number for words, number in _SIGNALS.items() if _FATAL + words in dump), None)


def dumped_stack(dump: str, script: str | None = None) -> tuple[Frame, ...]:
    """The stack of the thread at fault, outermost first.

    Metal and autograd fail on threads of their own, so the one that runs `script` may stand in for it.
    """
    _, *parts = _THREAD.split(dump[max(dump.find(_FATAL), 0) :])
    threads = [
        (heading != "Thread", _frames(_DUMPED_FRAME, text, escaped=True)[::-1])
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    ]
    ranked = sorted(threads, key=lambda thread: (line_in(thread[1], script) is None, not thread[0]))
    return next((frames for _, frames in ranked if frames), ())


def printed_traceback(stderr: str) -> tuple[Frame, ...]:
    _, found, last = stderr.rpartition(_TRACEBACK)
    return _frames(_PRINTED_FRAME, last, escaped=False) if found else ()


def line_in(stack: tuple[Frame, ...], script: str | None) -> int | None:
    return next((frame.line for frame in reversed(stack) if frame.file == script and frame.line), None)


def _frames(pattern: re.Pattern[str], text: str, escaped: bool) -> tuple[Frame, ...]:
    frames = (
        Frame(file=_unescape(file) if escaped else file, line=int(line), function=function)
        for file, line, function in pattern.findall(text)
    )
    return tuple(frame for frame in frames if not frame.file.startswith(PROBE_FOLDER + os.sep))


def _unescape(path: str) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), path)
