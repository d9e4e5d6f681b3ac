"""The first word with a scheduler, in plain data: no code is exchanged until the versions agree."""

import asyncio
import logging
import socket
import ssl
from importlib.metadata import version
from typing import Any

import dask
from distributed.comm.core import connect

from mpsrepro import __version__
from mpsrepro.cluster.endpoint import Endpoint
from mpsrepro.common.errors import InputError

_ANSWER_SECONDS = 8
_SETTINGS = {
    "distributed.scheduler.worker-ttl": "10s",
    "distributed.scheduler.allowed-failures": 3,
    "distributed.scheduler.default-task-durations": {"trial": "5s"},
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.admin.tick.interval": "500ms",
    "distributed.comm.timeouts.connect": "10s",
}


class Unreachable(InputError):
    pass


def configure_dask() -> None:
    """dask logs each lost connection with a traceback. We say what matters in our own words."""
    dask.config.set(_SETTINGS)
    logging.disable()


def our_versions() -> dict[str, str]:
    return {"mpsrepro": __version__, "distributed": version("distributed")}


async def greet(endpoint: Endpoint) -> None:
    """Raises `InputError` unless a scheduler of our versions answers and lets us in."""
    try:
        identity = await asyncio.wait_for(_ask_identity(endpoint), 2 * _ANSWER_SECONDS)
    except (OSError, ValueError, MemoryError) as error:  # Another protocol's bytes can read as any length.
        raise Unreachable(
            f"cannot reach a scheduler at {endpoint.address}: {_why(error, endpoint)}"
        ) from error
    theirs = identity.get("mpsrepro") if isinstance(identity, dict) else None
    if theirs is None:
        raise InputError(f"{endpoint.address} was not started by `mpsrepro cluster start`")
    for package, ours in our_versions().items():
        if theirs.get(package) != ours:
            raise InputError(
                f"mismatched versions: the scheduler at {endpoint.address} has {package} "
                f"{theirs.get(package)}, and this machine has {ours}. Install the same on both"
            )


async def _ask_identity(endpoint: Endpoint) -> Any:
    arguments = endpoint.security.get_connection_args("client")
    comm = await connect(endpoint.address, timeout=_ANSWER_SECONDS, **arguments)
    try:
        await comm.write({"op": "identity", "reply": True})
        return await comm.read(deserializers=["msgpack"])
    finally:
        comm.abort()


def _is_refused(endpoint: Endpoint) -> bool:
    """dask retries until its time is up, and then tells only of the last try, which it may have cut short."""
    try:
        socket.create_connection((endpoint.host, endpoint.port), timeout=1).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return False


def _why(error: BaseException, endpoint: Endpoint) -> str:
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    details = " ".join(map(repr, causes))
    if _is_refused(endpoint):
        return "the connection was refused. Is `mpsrepro cluster start` running there?"
    if "gaierror" in details:
        return "there is no host of that name"
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes):
        return "its certificate has expired, or is not from the same `mpsrepro cluster certs` as ours"
    if endpoint.protocol == "tls":
        return "no answer over TLS. Is it running, with --tls and the same certificates?"
    return "no answer. If it uses TLS, it turns away all who lack its certificates: give --tls DIR"
