"""Linux: Landlock for files and signals, seccomp for what Landlock leaves open. Needs no privilege."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import socket
import struct

from ..protocol import descriptors
from . import landlock, seccomp, syscalls
from .policy import Policy, SandboxUnavailable, is_within

SHARED_MEMORY = "/dev/shm"
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg")
OWN_THREADS = "/proc/self/task"  # CUDA fails to start unless it can name its threads
APPARMOR_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_NOSUID_NODEV, MS_REC_SLAVE = 0x6, 0x84000
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION_3, CAP_DAC_OVERRIDE = 0x20080522, 1 << 1


def confine(policy: Policy, warden: socket.socket) -> None:
    if not syscalls.NUMBERS:
        raise SandboxUnavailable(f"there is no sandbox for Linux on {os.uname().machine}")
    if not any(is_within(path, [SHARED_MEMORY]) for path in policy.readable + policy.writable):
        with contextlib.suppress(OSError):
            _make_shared_memory_private()
    devices = [path for pattern in DEVICES for path in glob.glob(pattern)]
    try:
        _drop_privileges()
        landlock.restrict(policy._replace(writable=[*policy.writable, *devices, SHARED_MEMORY, OWN_THREADS]))
        listener = seccomp.restrict(policy.network)
    except OSError as error:
        raise SandboxUnavailable(f"this kernel offers no Landlock or seccomp ({error.strerror})") from error
    if listener is not None:
        descriptors.send(warden, b".", [listener])
        warden.sendall(json.dumps(policy.writable).encode())
        os.close(listener)


def _make_shared_memory_private() -> None:
    """torch needs /dev/shm. Where namespaces are allowed, what is left there goes with the trial."""
    user, group = os.geteuid(), os.getegid()
    if user == 0:
        syscalls.call("unshare", CLONE_NEWNS)
    elif not _apparmor_spoils_namespaces():
        syscalls.call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        settings = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, setting in settings.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(setting)
    else:
        return
    syscalls.call("mount", None, b"/", None, MS_REC_SLAVE, None)
    syscalls.call("mount", b"tmpfs", SHARED_MEMORY.encode(), b"tmpfs", MS_NOSUID_NODEV, None)


def _apparmor_spoils_namespaces() -> bool:
    """Ubuntu lets the namespace be made, and then leaves the process in it without a user."""
    with contextlib.suppress(FileNotFoundError), open(APPARMOR_SWITCH) as switch:
        return switch.read().strip() != "0"
    return False


def _drop_privileges() -> None:
    """Root keeps only its right to other users' files, within what Landlock allows."""
    syscalls.call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = struct.pack("Ii", CAPABILITY_VERSION_3, 0)
    try:
        kept = CAP_DAC_OVERRIDE if os.geteuid() == 0 else 0
        syscalls.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))
    except PermissionError:  # a container's root may not have had it
        syscalls.call("capset", header, bytes(24))
