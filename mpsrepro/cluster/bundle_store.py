"""Bundles (a repro's folder, a wheel) by digest: sent once to the scheduler, fetched by workers."""

import os
import shutil
import time
from pathlib import Path

CHUNK = 8 << 20
"""Bundles travel in pieces, so that heartbeats get through between them."""

_KEEP_SECONDS = 24 * 3600


class BundleStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, digest: str) -> Path:
        return self._folder / Path(digest).name

    def has(self, digest: str) -> bool:
        """Also marks it as in use."""
        try:
            os.utime(self.path(digest))
        except FileNotFoundError:
            return False
        return True

    def append(self, draft: str, data: bytes) -> None:
        with self.path(draft).open("ab") as file:
            file.write(data)

    def commit(self, draft: str, digest: str) -> None:
        self.path(draft).replace(self.path(digest))
        self._drop_unused()

    def read(self, digest: str, offset: int) -> bytes:
        self.has(digest)
        with self.path(digest).open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK)

    def _drop_unused(self) -> None:
        for path in self._folder.iterdir():
            if path.stat().st_mtime < time.time() - _KEEP_SECONDS:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
