"""What the seam gives in Darwin mode. Seatbelt is an audit hook that evaluates the real profile.

So it confines only Python code, in the trial and in its Python children.
"""

import ctypes
import errno
import itertools
import json
import os
import shutil
import socket
import stat
import struct
import sys

from .sbpl import Profile

INHERITED = "DARWIN_MODE_PROFILE"
FILE_EVENTS = {
    "os.mkdir": "file-write-create",
    "os.chmod": "file-write-mode",
    "os.remove": "file-write-unlink",
}
SOCKET_EVENTS = {"socket.connect": "network-outbound", "socket.sendto": "network-outbound"}
CHECKED = {"open", "os.kill", "subprocess.Popen", *FILE_EVENTS, *SOCKET_EVENTS}


def imitate(root):
    library = _Library(root)
    if INHERITED in os.environ:
        library.enter(*json.loads(os.environ[INHERITED]))
    return {
        "IS_MAC": True,
        "IS_LINUX": False,
        "mac_library": lambda: library,
        "user_folder": lambda which: os.path.join(root, {65537: "T", 65538: "C"}[which]),
    } | {name.upper(): os.path.join(root, name) for name in ("ps", "sysctl", "log")}


class _Library:
    def __init__(self, root):
        self._root = root
        self._profile = None

    def sandbox_init_with_parameters(self, rules, flags, words, problem):
        texts = [os.fsdecode(word) for word in itertools.takewhile(bool, words)]
        given = rules.decode(), dict(zip(texts[::2], texts[1::2], strict=True))
        os.environ[INHERITED] = json.dumps(given)
        self.enter(*given)
        return 0

    def proc_pid_rusage(self, pid, flavor, usage):
        try:
            with open(f"/proc/{pid}/statm") as statm:
                resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            return -1
        struct.pack_into("Q", usage._obj, 72, resident)  # where ri_phys_footprint lies
        return 0

    def sysctl(self, name, length, answer, size, new, new_size):
        assert list(name[:length])[:2] == [1, 49]
        if self._profile and not self._profile.shows_variables(_target(name[2])):
            ctypes.set_errno(errno.EPERM)
            return -1
        with open(f"/proc/{name[2]}/environ", "rb") as file:
            answer.raw = told = struct.pack("i", 1) + b"/python\0\0python\0" + file.read()
        size._obj.value = len(told)
        return 0

    def enter(self, rules, parameters):
        self._profile = Profile(rules, parameters)
        self._log = os.open(os.path.join(self._root, "denials"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        sys.addaudithook(self._check)

    def _check(self, event, args):
        if event not in CHECKED:  # importing torch raises very many others
            return
        if event == "open" and not isinstance(args[0], int):
            writes = args[2] & (os.O_WRONLY | os.O_RDWR)
            self._on_file("file-write-data" if writes else "file-read-data", args[0])
        elif event in FILE_EVENTS and not isinstance(args[0], int) and args[-1] in (-1, None):
            if event != "os.mkdir" or not os.path.exists(args[0]):
                self._on_file(FILE_EVENTS[event], args[0])
        elif event in SOCKET_EVENTS:
            place = {"path": os.path.realpath(args[1])} if args[0].family == socket.AF_UNIX else {}
            self._require(SOCKET_EVENTS[event], **place)
        elif event == "os.kill":
            self._require("signal", target=_target(args[0]))
        elif event == "subprocess.Popen" and os.stat(shutil.which(args[0]) or "/").st_mode & stat.S_ISUID:
            self._deny("forbidden-exec-sugid", args[0])

    def _on_file(self, operation, name):
        if operation == "file-read-data" and str(name).endswith(
            ".pyc"
        ):  # thousands, for each import of torch
            return
        path = os.path.realpath(os.fsdecode(name))
        if not self._profile.allows(operation, path=path):
            self._deny(f"{operation} {path}", name)

    def _require(self, operation, **access):
        if not self._profile.allows(operation, **access):
            self._deny(operation)

    def _deny(self, access, *name):
        line = f"kernel[0:1a2b] (Sandbox) Sandbox: Python({os.getpid()}) deny(1) {access}\n"
        os.write(self._log, line.encode())
        raise OSError(errno.EPERM, os.strerror(errno.EPERM), *name)


def _target(pid):
    if pid == os.getpid():
        return "self"
    return "child" if os.getsid(pid) == os.getsid(0) else "other"
