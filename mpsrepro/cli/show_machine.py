"""A kind of machine in one line."""

from mpsrepro.data.outcome import Machine


def machine_name(machine: Machine | None) -> str:
    if machine is None:
        return "unknown machine"
    system = f"macOS {machine.os_version}" if machine.system == "macOS" else machine.os_version
    build = f" ({machine.os_build})" if machine.os_build else ""
    parts = [
        machine.tag,
        machine.chip or machine.arch,
        system + build,
        "virtual" if machine.virtual else None,
    ]
    return ", ".join(filter(None, parts))
