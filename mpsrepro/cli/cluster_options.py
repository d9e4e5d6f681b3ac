"""`--cluster`, for the commands that can share their trials out. dask is imported only when it is given."""

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mpsrepro.cli import values
from mpsrepro.common.errors import InputError

if TYPE_CHECKING:
    from mpsrepro.cli.session import Session

Command = Callable[..., Any]

tls_option = click.option(
    "--tls",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="MPSREPRO_TLS",
    metavar="DIR",
    help="The certificates from `mpsrepro cluster certs`.  [default: $MPSREPRO_TLS]",
)


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("dask", "distributed", "cryptography"))):
        raise InputError("clusters need dask.distributed, from an extra: pip install 'mpsrepro[cluster]'")


def cluster_options(command: Command, *, every_kind: bool = False) -> Command:
    """Goes below `@trial_options`. The session then runs its trials on one kind of machine.

    With `every_kind`, `session.others` holds a session for each further kind.
    """

    @click.option("--cluster", metavar="ADDRESS", help="Run the trials on this cluster's workers.")
    @click.option("--machine", metavar="TEXT", help="Only workers with this in their chip, OS or tag.")
    @tls_option
    @click.option(
        "--cluster-wait",
        type=values.Number(may_be_zero=True),
        default=30,
        metavar="SECONDS",
        help="How long to wait when there is no worker.  [default: 30]",
    )
    @functools.wraps(command)
    def with_cluster(
        session: "Session",
        cluster: str | None,
        machine: str | None,
        tls: Path | None,
        cluster_wait: float,
        **arguments: Any,
    ) -> Any:
        if cluster is None:
            if machine is not None:
                raise InputError("--machine chooses among a cluster's workers, so it needs --cluster")
            return command(session=session, **arguments)
        require_extra()
        from mpsrepro.cli.remote import on_cluster

        with on_cluster(session, cluster, tls, machine, cluster_wait, every_kind) as remote:
            return command(session=remote, **arguments)

    return with_cluster
