"""A session whose trials run on a cluster."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from mpsrepro.builds.provider import Provider
from mpsrepro.cli.render.output import err, plain
from mpsrepro.cli.session import Session
from mpsrepro.cli.show_machine import machine_name
from mpsrepro.cluster.connection import connect
from mpsrepro.cluster.endpoint import parse_endpoint
from mpsrepro.cluster.pool import Pool
from mpsrepro.common.text import counted
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.outcome import Machine
from mpsrepro.data.trial import Runner, Trial


class _NoDownloads(Provider):
    """Workers fetch their own builds."""

    def prefetch(self, build: Build, requirements: Sequence[str], sources: Sources) -> None:
        pass

    def is_stored(self, build: Build, sources: Sources) -> bool:
        return build.origin == "installed"


@dataclasses.dataclass(kw_only=True)
class _RemoteSession(Session):
    pool: Pool

    @property
    def machine(self) -> Machine:
        return self.pool.machine

    def for_measuring(self) -> Session:
        return dataclasses.replace(self, pool=self.pool.one_worker(), jobs=1)

    def _open_runner(self, live_output: bool) -> AbstractContextManager[Runner]:
        return nullcontext(self.pool)

    def _identify(self, trial: Trial) -> str:
        return super()._identify(trial) + (self.pool.only.host if self.pool.only else "")

    def _identify_build(self, trial: Trial) -> str:
        if trial.build.origin == "installed":
            return self.pool.installed_identity(trial)
        return super()._identify_build(trial)


@contextmanager
def on_cluster(
    local: Session, address: str, tls: Path | None, text: str | None, patience: float, every_kind: bool
) -> Iterator[Session]:
    endpoint = parse_endpoint(address, tls)
    flags = ["--cluster", address, *(["--tls", str(tls)] if tls else [])]
    with connect(endpoint, patience, local.progress) as connection, _NoDownloads(local.progress) as provider:
        with local.progress:
            kinds = connection.kinds(
                lambda machine: (text or "").casefold() in machine_name(machine).casefold(),
                f"a machine like {text!r}" if text else "a machine",
            )
        kinds = [kind for kind in kinds if machine_name(kind) == text] or kinds
        pools = [Pool(connection, kind, machine_name(kind)) for kind in (kinds if every_kind else kinds[:1])]
        for pool in pools:
            err.print(plain(f"{counted(pool.size, 'worker')}: {pool.name}", "dim"), soft_wrap=True)
        if len(pools) < len(kinds):
            err.print("Machines of other kinds are left out; --machine chooses another.", style="dim")
        first, *others = (
            _session_on(
                pool, local, provider, flags + ["--machine", pool.name] * (len(kinds) > 1 or bool(text))
            )
            for pool in pools
        )
        first.others = others
        yield first


def _session_on(pool: Pool, local: Session, provider: Provider, flags: list[str]) -> Session:
    sources = replace(local.options.sources, platforms=pool.platforms)
    # A worker that shares this file system stands in another folder.
    for field in ("repo", "index_url", "nightly_url"):
        if (place := getattr(sources, field)) and os.path.isdir(place):
            sources = replace(sources, **{field: os.path.abspath(place)})
    return _RemoteSession(
        options=replace(local.options, sources=sources),
        jobs=pool.size,
        as_json=local.as_json,
        flags=local.flags,
        cluster_flags=flags,
        progress=local.progress,
        provider=provider,
        pool=pool,
    )
