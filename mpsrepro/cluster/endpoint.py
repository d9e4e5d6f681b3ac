"""Where a scheduler is, and the one rule of access: beyond loopback, mutual TLS."""

import ipaddress
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from distributed.comm.addressing import unparse_host_port
from distributed.security import Security
from msgspec import Struct

from mpsrepro.common.errors import InputError

DEFAULT_PORT = 8786
AUTHORITY, CERTIFICATE, KEY = "ca.pem", "cert.pem", "key.pem"


class Endpoint(Struct, frozen=True):
    host: str
    port: int
    security: Security

    @property
    def protocol(self) -> str:
        return "tls" if self.security.require_encryption else "tcp"

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def address(self) -> str:
        return f"{self.protocol}://{unparse_host_port(self.host, self.port)}"


def endpoint_at(host: str, port: int, tls: Path | None) -> Endpoint:
    host = "127.0.0.1" if host.lower() == "localhost" else host
    if tls is not None:
        return Endpoint(host, port, _load_security(tls))
    if not _is_loopback(host):
        raise InputError(
            f"{host or 'every interface'} is beyond loopback, and whoever reaches a dask port can run code, "
            "so it needs mutual TLS: make certificates with `mpsrepro cluster certs DIR` and give --tls DIR"
        )
    return Endpoint(host, port, Security(require_encryption=False))


def parse_endpoint(address: str, tls: Path | None) -> Endpoint:
    """With certificates the connection is TLS, whichever scheme the address has."""
    wrong = InputError(f"{address!r} is not a scheduler's address, such as tcp://127.0.0.1:{DEFAULT_PORT}")
    try:
        parts = urlsplit(address.strip() if "://" in address else f"tcp://{address.strip()}")
        port = DEFAULT_PORT if parts.port is None else parts.port
    except ValueError as error:
        raise wrong from error
    if parts.scheme not in ("tcp", "tls") or not parts.hostname or parts.path.strip("/") or not port:
        raise wrong
    if parts.scheme == "tls" and tls is None:
        raise InputError(f"{address} needs the cluster's certificates: give --tls DIR")
    return endpoint_at(parts.hostname, port, tls)


def _is_loopback(host: str) -> bool:
    """Names do not count, since what they resolve to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _load_security(folder: Path) -> Security:
    files = {"tls_ca_file": folder / AUTHORITY}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": folder / CERTIFICATE, f"tls_{role}_key": folder / KEY}
    if missing := [path for path in files.values() if not path.is_file()]:
        raise InputError(f"{missing[0]} is missing: --tls takes a folder made by `mpsrepro cluster certs`")
    security = Security(
        require_encryption=True, **{name: str(path.absolute()) for name, path in files.items()}
    )
    try:
        security.get_connection_args("client")
    except (ssl.SSLError, OSError) as error:
        raise InputError(f"cannot use the certificates in {folder}: {error}") from error
    return security
