"""macOS: a Seatbelt profile that denies all by default, and lets Metal through."""

from __future__ import annotations

import ctypes
import os

from .policy import Policy, SandboxUnavailable

CS_DARWIN_USER_CACHE_DIR = 65538
METAL_CACHES = r'(regex #"/com\.apple\.(metal|metalfe|gpuarchiver|MetalPerformanceShadersGraph)(/|$)")'

BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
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
(allow file-write* file-issue-extension (require-all (subpath (param "CACHE")) {METAL_CACHES}))
(allow file-issue-extension (extension-class "com.apple.app-sandbox.read"))
"""

NETWORK = """\
(allow network* system-socket)
(allow mach-lookup
  (global-name "com.apple.dnssd.service" "com.apple.networkd" "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
"""


def profile(policy: Policy, cache: str) -> tuple[str, dict[str, str]]:
    """The rules, of which the last that matches wins. Paths are parameters, so they need no quoting."""
    parameters = {"CACHE": cache}

    def beneath(path: str) -> str:
        name = f"PATH{len(parameters)}"
        parameters[name] = path
        return f'(subpath (param "{name}"))'

    rules = [BASE, METAL, NETWORK if policy.network else ""]
    # Metadata stays readable: Python resolves each folder on the way to a file.
    rules += [
        f"(deny file-read-data file-read-xattr file-issue-extension {beneath(p)})" for p in policy.hidden
    ]
    rules += [f"(allow file-read-data file-read-xattr {beneath(path)})" for path in policy.readable]
    for place in map(beneath, policy.writable):
        rules.append(f"(allow file-read-data file-read-xattr file-write* file-issue-extension {place})")
        rules.append(f"(allow network-bind network-inbound network-outbound {place})")
    return "\n".join(rules), parameters


def confine(policy: Policy) -> None:
    rules, parameters = profile(
        policy, os.path.realpath(os.confstr(CS_DARWIN_USER_CACHE_DIR) or "/var/empty")
    )
    words = [os.fsencode(word) for pair in parameters.items() for word in pair]
    problem = ctypes.c_char_p()
    enter = ctypes.CDLL("/usr/lib/libSystem.B.dylib").sandbox_init_with_parameters
    if enter(
        rules.encode(),
        ctypes.c_uint64(0),
        (ctypes.c_char_p * (len(words) + 1))(*words),
        ctypes.byref(problem),
    ):
        raise SandboxUnavailable(f"Seatbelt refused the profile ({os.fsdecode(problem.value or b'')})")
