"""The form's second field: the build that failed, and the machine."""

from collections.abc import Iterator

from mpsrepro.data.outcome import Outcome
from mpsrepro.report.text.markdown import Markdown


def versions(failure: Outcome, environment: str | None, markdown: Markdown) -> str:
    collected = environment or f"PyTorch version: {failure.build.version}\n(collect_env failed on this build)"
    return markdown.log("\n".join([collected.strip(), "", *_beyond_collect_env(failure)]))


def machine_words(outcome: Outcome) -> str:
    machine = outcome.machine
    if machine is None:
        return "an unknown machine"
    return (
        f"{machine.os_name}, {machine.chip or machine.arch}{', in a virtual machine' * bool(machine.virtual)}"
    )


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
