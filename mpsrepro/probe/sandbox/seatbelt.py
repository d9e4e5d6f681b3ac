"""macOS: a Seatbelt profile that denies all by default, and lets Metal through."""

from __future__ import annotations

import ctypes
import os

from .. import system
from . import metal_folders
from .policy import Policy, SandboxUnavailable

METAL_CACHES = r'(regex #"/com\.apple\.(metal|metalfe|gpuarchiver)(/|$)")'
GRAPH_FOLDERS = '(regex #"Graph/mpsgraph-[0-9]+-")'
TO_READ = '(extension-class "com.apple.app-sandbox.read")'  # Metal lends files to its compiler service

# `(deny default)` leaves process-info* allowed, and either it or the sysctl gives a process's variables.
# A child needs dirhelper and membership to find the folders in which Metal writes.
BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target self) (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm)
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication" "com.apple.Metal"))
(allow file-read* file-map-executable)
(allow file-write-data (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-ioctl (literal "/dev/dtracehelper"))
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger" "com.apple.logd")
  (global-name "com.apple.bsd.dirhelper" "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center"))
"""

METAL = f"""\
(allow iokit-get-properties)
(allow iokit-open
  (iokit-connection "IOAccelerator")
  (iokit-user-client-class
    "AGXDeviceUserClient" "AGXFamilyUserClient" "AGXSharedUserClient"
    "IOAccelerationUserClient" "IOAccelDevice2" "IOAccelSharedUserClient2" "IOAccelCommandQueue"
    "IOGPUDeviceUserClient" "AppleParavirtDeviceUserClient" "IOSurfaceRootUserClient"))
(allow mach-lookup
  (global-name "com.apple.MTLCompilerService")
  (xpc-service-name "com.apple.MTLCompilerService"))
(allow file-write* file-issue-extension (require-all (subpath (param "CACHES")) {METAL_CACHES}))
(allow file-write* file-issue-extension (require-all (subpath (param "GRAPHS")) {GRAPH_FOLDERS}))
(allow file-issue-extension {TO_READ})
"""

NETWORK = """\
(allow network* system-socket)
(allow mach-lookup
  (global-name "com.apple.dnssd.service" "com.apple.networkd" "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
"""


def profile(policy: Policy, caches: str, graphs: str) -> tuple[str, dict[str, str]]:
    """The rules, of which the last that matches wins. Paths are parameters, so they need no quoting."""
    parameters = {"CACHES": caches, "GRAPHS": graphs}

    def beneath(path: str) -> str:
        name = f"PATH{len(parameters)}"
        parameters[name] = path
        return f'(subpath (param "{name}"))'

    rules = [BASE, METAL, NETWORK if policy.network else ""]
    # Metadata stays readable: Python resolves each folder on the way to a file.
    rules += [
        f"(deny file-read-data file-read-xattr file-issue-extension {beneath(p)})" for p in policy.hidden
    ]
    for place in map(beneath, policy.readable):
        rules.append(f"(allow file-read-data file-read-xattr {place})")
        rules.append(f"(allow file-issue-extension (require-all {TO_READ} {place}))")
    for place in map(beneath, policy.writable):
        rules.append(f"(allow file-read-data file-read-xattr file-write* file-issue-extension {place})")
        rules.append(f"(allow network-bind network-inbound network-outbound {place})")
    return "\n".join(rules), parameters


def confine(policy: Policy) -> None:
    metal_folders.create()
    rules, parameters = profile(policy, metal_folders.caches(), metal_folders.graphs())
    words = [os.fsencode(word) for pair in parameters.items() for word in pair]
    problem = ctypes.c_char_p()
    enter = system.mac_library().sandbox_init_with_parameters
    if enter(
        rules.encode(),
        ctypes.c_uint64(0),
        (ctypes.c_char_p * (len(words) + 1))(*words),
        ctypes.byref(problem),
    ):
        raise SandboxUnavailable(f"Seatbelt refused the profile ({os.fsdecode(problem.value or b'')})")
