"""A controller's connection to a cluster."""

import asyncio
import secrets
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from distributed import Client
from distributed.versions import VersionMismatchWarning

from mpsrepro.cluster.bundle_store import CHUNK
from mpsrepro.cluster.endpoint import Endpoint
from mpsrepro.cluster.handshake import configure_dask, greet
from mpsrepro.cluster.member import Member
from mpsrepro.cluster.packing import Packer
from mpsrepro.common.errors import InputError
from mpsrepro.common.progress import Activity, Progress
from mpsrepro.data.codec import decode
from mpsrepro.data.outcome import Machine

_ANSWER_SECONDS = 60
_POLL_SECONDS = 0.25


class Connection:
    def __init__(self, client: Client, address: str, patience: float, progress: Progress) -> None:
        self.client = client
        self.address = address
        self.session = secrets.token_hex(8)
        self.packer = Packer(self._upload)
        self._patience = patience
        self._progress = progress

    def members(self) -> dict[str, Member]:
        """By worker address. A worker that `cluster join` did not start is no member, and gets no trials."""
        members = self._ask("identity")["members"]
        return {address: decode(member, Member) for address, member in members.items() if member}

    def wait_for(self, wanted: Callable[[Member], bool], description: str) -> dict[str, Member]:
        deadline = time.monotonic() + self._patience
        waiting = Activity(key="cluster", text=f"waiting for {description} to join {self.address}")
        try:
            while not (
                found := {address: member for address, member in self.members().items() if wanted(member)}
            ):
                if time.monotonic() >= deadline:
                    raise InputError(
                        f"no workers: waited {self._patience:g} s for {description}. "
                        f"Add one with `mpsrepro cluster join {self.address}`"
                    )
                self._progress(waiting)
                time.sleep(_POLL_SECONDS)
        finally:
            self._progress(Activity(key=waiting.key, text=waiting.text, finished=True))
        return found

    def kinds(self, wanted: Callable[[Machine], bool], description: str) -> list[Machine]:
        """Macs first, then the kind with most workers. A tie always falls the same way."""
        members = self.wait_for(lambda member: wanted(member.machine), description)
        counts = Counter(member.machine for member in members.values())
        return sorted(counts, key=lambda kind: (kind.system != "macOS", -counts[kind], repr(kind)))

    def lost(self) -> InputError:
        return InputError(f"lost the scheduler at {self.address}; finished trials are in the journal")

    def _ask(self, operation: str, **arguments: Any) -> Any:
        if self.client.scheduler is None:
            raise self.lost()
        try:
            call = getattr(self.client.scheduler, operation)
            return self.client.sync(call, callback_timeout=_ANSWER_SECONDS, **arguments)
        except (OSError, RuntimeError) as error:
            raise self.lost() from error

    def _upload(self, digest: str, file: BinaryIO) -> None:
        if not self._ask("store_has", digest=digest):
            draft = secrets.token_hex(8)
            while piece := file.read(CHUNK):
                self._ask("store_append", draft=draft, data=piece)
            self._ask("store_commit", draft=draft, digest=digest)


@contextmanager
def connect(endpoint: Endpoint, patience: float, progress: Progress) -> Iterator[Connection]:
    """`patience` is how many seconds to wait whenever there is no worker for a trial."""
    configure_dask()
    asyncio.run(greet(endpoint))
    # The versions that matter have been compared. Python's and numpy's may differ.
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)
    try:
        client = Client(
            endpoint.address, security=endpoint.security, set_as_default=False, direct_to_workers=False
        )
    except OSError as error:
        raise InputError(f"cannot connect to {endpoint.address}: {error}") from error
    with client:
        yield Connection(client, endpoint.address, patience, progress)
