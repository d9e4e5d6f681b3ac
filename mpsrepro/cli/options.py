"""The options of every command that runs trials."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from mpsrepro.builds.environment.requirements import checked_requirement, read_requirements
from mpsrepro.builds.provider import Provider
from mpsrepro.cli import values
from mpsrepro.cli.render.progress import LiveProgress
from mpsrepro.cli.session import Session
from mpsrepro.cli.targets import current_targets, target_options
from mpsrepro.common.errors import InputError
from mpsrepro.data.build import Sources
from mpsrepro.data.trial import Options

__all__ = ["leak_option", "patience_option", "target_options", "trial_options"]

MOST_JOBS = 256
_DEFAULT_JOBS = min(os.cpu_count() or 1, 4)  # the trials share one GPU, and its memory
_NOT_SUGGESTED = ("as_json", "jobs")


def _option(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, **settings)


def _flag(*names: str, help: str) -> click.Option:
    return click.Option(names, is_flag=True, help=help)


_TOLERANCE = values.Number(may_be_zero=True)
_OPTIONS = [
    _option("--device", type=values.Device(), help="Move a repro written for mps to this device."),
    _option(
        "--timeout",
        type=values.Number(may_be_zero=False),
        metavar="SECONDS",
        help="Time limit of a run, after the import of torch.  [default: 120]",
    ),
    _option("--memory", type=values.Size(), help="Memory limit of a run.  [default: 3/4 of RAM]"),
    _option(
        "-j",
        "--jobs",
        type=click.IntRange(1, MOST_JOBS),
        default=_DEFAULT_JOBS,
        metavar="N",
        help="Trials at once.  [default: cores, at most 4]",
    ),
    _flag("--no-watch", help="Leave out the run that checks each op."),
    _flag("--watch-once", help="Make the watched run the only one: for long programs."),
    _option("--rtol", type=_TOLERANCE, help="Relative tolerance for watched ops."),
    _option("--atol", type=_TOLERANCE, help="Absolute tolerance for watched ops."),
    _option("--env", type=values.Variable(), multiple=True, help="Set a variable for the repro."),
    _option("--allow-read", type=values.ExistingPath(), multiple=True, help="Let the repro read this."),
    _option("--allow-write", type=values.ExistingPath(), multiple=True, help="Let the repro write here."),
    _flag("--allow-network", help="Let the repro use the network."),
    _flag(
        "--trust", help="No sandbox and no default limits: the repro has your folder, variables and network."
    ),
    _option("--with", "packages", metavar="REQUIREMENT", multiple=True, help="Add a package to each build."),
    _option("-r", "--requirements", metavar="FILE", multiple=True, help="Add the packages in this file."),
    _option("--index-url", metavar="URL", help="Simple index of releases.  [default: pip's or uv's]"),
    _option("--nightly-url", metavar="URL", help="Simple index of nightlies.  [default: PyTorch's]"),
    _option("--channel", metavar="NAME", help="Take builds from PyTorch's own index: cpu, cu128..."),
    _option("--repo", metavar="PATH_OR_URL", help="PyTorch's repository.  [default: GitHub's]"),
    _option("--build-command", metavar="CMD", help="Builds a checkout into $MPSREPRO_WHEEL_DIR."),
    _flag("--offline", help="Fetch nothing; use what is stored."),
    _flag("--json", "as_json", help="Print one JSON object."),
]
leak_option = click.option("--leak", is_flag=True, help="Also look for memory that keeps growing.")
patience_option = click.option(
    "--repeat", type=click.IntRange(min=1), metavar="N", help="Wait up to N runs for a rare failure."
)


def trial_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `session`."""

    @functools.wraps(command)
    def with_session(**arguments: Any) -> Any:
        given = {str(option.name): arguments.pop(str(option.name)) for option in _OPTIONS}
        progress = LiveProgress()
        options = _options(given)
        with Provider(progress) as provider:
            session = Session(
                options=options,
                jobs=given["jobs"],
                as_json=given["as_json"],
                flags=list(_as_typed(given)),
                progress=progress,
                provider=provider,
            )
            return command(session=session, **arguments)

    # click shows this list backwards, and the common options belong last.
    own = getattr(command, "__click_params__", [])
    with_session.__click_params__ = [*reversed(_OPTIONS), *own]  # type: ignore[attr-defined]
    return with_session


def _options(given: dict[str, Any]) -> Options:
    if given["no_watch"] and given["watch_once"]:
        raise InputError("--no-watch and --watch-once exclude each other")
    targets = current_targets()
    listed = [line for path in given["requirements"] for line in read_requirements(Path(path))]
    same_name = (
        "device",
        "timeout",
        "memory",
        "allow_read",
        "allow_write",
        "allow_network",
        "trust",
        "rtol",
        "atol",
    )
    sources = ("index_url", "nightly_url", "channel", "offline", "repo", "build_command")
    return Options(
        **{name: given[name] for name in same_name},
        env=dict(given["env"]),
        watch="off" if given["no_watch"] else "only" if given["watch_once"] else "second",
        requirements=(*map(checked_requirement, given["packages"]), *listed),
        sources=Sources(
            **{name: given[name] for name in sources},
            user_python=targets.load()[0].interpreter if targets and targets.is_command else None,
        ),
    )


def _as_typed(given: dict[str, Any]) -> Iterator[str]:
    for option in _OPTIONS:
        value = given[str(option.name)]
        if option.name in _NOT_SUGGESTED or value is None or value is False:
            continue
        for item in value if option.multiple else [value]:
            yield option.opts[0]
            if isinstance(item, tuple):
                yield "=".join(item)
            elif item is not True:
                yield f"{item:g}" if isinstance(item, float) else str(item)
