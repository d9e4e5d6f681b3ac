"""The form's second field: the build that failed, and the machine."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.data.repro import Repro
from mpsrepro.reduce.lab import Lab
from mpsrepro.report.text.markdown import Markdown
from mpsrepro.trial.events import first_event

_IMPORTED = re.compile(r"^\s*(?:import|from) (\w+)", re.MULTILINE)
_SAYS_NOTHING_OF_A_GPU = re.compile(r"^(?:Flags|Vulnerability [^:\n]*):.*\n", re.MULTILINE)


class _Collected(Struct):
    text: str


def collect_environment(lab: Lab, repro: Repro) -> str | None:
    """The limits that the repro was given are not meant for this."""
    lab.say("running collect_env")
    header = structs.replace(repro.header, leak=False)
    blank = Repro(name="collect_env", header=header, from_report=repro.from_report, env=repro.env)
    trial = lab.trial(blank, device="cpu", timeout=None, memory=None)
    imports = [*_IMPORTED.findall(repro.source), (repro.module or "").partition(".")[0]]
    outcome = lab.run(structs.replace(trial, kind="environment", payload={"imports": imports}))
    collected = first_event(outcome.events, "environment", _Collected)
    return _SAYS_NOTHING_OF_A_GPU.sub("", collected.text) if collected else None


def versions(failure: Outcome, environment: str | None, markdown: Markdown) -> str:
    collected = environment or f"PyTorch version: {failure.build.version}\n(collect_env failed on this build)"
    return markdown.log("\n".join([collected.strip(), "", *_beyond_collect_env(failure)]))


def machine_words(outcome: Outcome) -> str:
    machine = outcome.machine
    if machine is None:
        return "an unknown machine"
    system = f"macOS {machine.os_version}" if machine.system == "macOS" else machine.os_version
    return f"{system}, {machine.chip or machine.arch}{', in a virtual machine' * bool(machine.virtual)}"


def _beyond_collect_env(failure: Outcome) -> Iterator[str]:
    build, machine = failure.build, failure.machine
    if build.git:
        yield f"torch.version.git_version: {build.git}"
    if build.commit and build.commit != build.git:
        yield f"Source commit: {build.commit}"
    if machine:
        yield f"Chip: {machine.chip or 'unknown'} ({machine.arch})"
        yield f"{machine.system}: {machine.os_version} (build {machine.os_build or 'unknown'})"
        if machine.virtual is not None:
            yield f"Virtual machine: {'yes' if machine.virtual else 'no'}"
    settings = ", ".join(f"{name}={value}" for name, value in failure.settings.items())
    yield f"MPS, Metal and thread settings: {settings or 'none'}"
