"""What kind of machine this is. MPS bugs depend on the chip, on the OS build, and on virtualisation."""

import contextlib
import functools
import platform
import subprocess

from mpsrepro.data.outcome import Machine
from mpsrepro.probe import system


@functools.cache
def this_machine() -> Machine:
    return _mac() if system.IS_MAC else _linux()


def _mac() -> Machine:
    virtual = _sysctl("kern.hv_vmm_present")
    return Machine(
        system="macOS",
        os_version=_sysctl("kern.osproductversion") or platform.mac_ver()[0],
        os_build=_sysctl("kern.osversion"),
        arch=platform.machine(),
        chip=_sysctl("machdep.cpu.brand_string"),
        virtual=None if virtual is None else virtual == "1",
    )


def _sysctl(name: str) -> str | None:
    try:
        answer = subprocess.run([system.SYSCTL, "-n", name], capture_output=True, text=True)
    except OSError:  # an enclosing sandbox may refuse it
        return None
    return answer.stdout.strip() or None


def _linux() -> Machine:
    processor: dict[str, str] = {}
    distribution = None
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        for line in iter(file.readline, "\n"):
            if not line:
                break
            name, _, value = line.partition(":")
            processor[name.strip()] = value.strip()
    with contextlib.suppress(OSError):
        distribution = platform.freedesktop_os_release()["PRETTY_NAME"]
    return Machine(
        system=platform.system(),
        os_version=distribution or platform.release(),
        os_build=platform.release(),
        arch=platform.machine(),
        chip=processor.get("model name"),
        virtual="hypervisor" in processor["flags"].split() if "flags" in processor else None,
    )
