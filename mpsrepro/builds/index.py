"""Ask a simple index about torch. Its answers are saved, so that `--offline` sees the same builds."""

import os
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from pypi_simple import ACCEPT_JSON_PREFERRED, PYPI_SIMPLE_ENDPOINT, ProjectPage
from pypi_simple.errors import UnsupportedContentTypeError, UnsupportedRepoVersionError

from mpsrepro.builds.errors import IndexUnreachable
from mpsrepro.builds.fingerprint import digest
from mpsrepro.builds.settings import nightly_index, release_index, user_settings, without_logins
from mpsrepro.builds.web import CONNECTIONS, MISSING, Web, local_file, reason
from mpsrepro.builds.wheels import Wheel, is_torch_wheel, machine_kind, wheel_at
from mpsrepro.data.build import Sources
from mpsrepro.home import home_folder

FRESH_SECONDS = 600
"""How long one process trusts an answer. A fleet's worker lives for days."""


class _Answers(msgspec.Struct):
    wheels: list[Wheel]
    files: dict[str, bool] = {}
    """Whether the files that were asked for by URL exist."""


class Index:
    """The torch wheels at `url`, which the user's extra indexes and find-links may add to."""

    def __init__(self, url: str | None, sources: Sources) -> None:
        self._settings = user_settings(sources)
        self._offline = sources.offline
        self._from_settings = url is None
        self.url = url or self._settings.index or PYPI_SIMPLE_ENDPOINT.rstrip("/")
        self.name = without_logins(self.url)
        self.kind = machine_kind(sources)
        self.created = time.monotonic()
        self._answers: _Answers | None = None
        self._lock = threading.RLock()

    def wheels(self) -> list[Wheel]:
        """Those for this system and processor, from the most preferred place first."""
        with self._lock:
            if self._answers is None:
                self._answers = self._saved() if self._is_cut_off() else _Answers(self._fetch())
                self._save(self._answers)
            return self._answers.wheels

    def existing(self, wheels: Sequence[Wheel]) -> list[Wheel]:
        """Those of these guesses that can be downloaded."""
        with self._lock:
            self.wheels()
            assert self._answers is not None
            known = self._answers.files
            if unknown := [wheel for wheel in wheels if wheel.filename not in known]:
                known.update(zip((wheel.filename for wheel in unknown), self._probe(unknown), strict=True))
                self._save(self._answers)
            return [wheel for wheel in wheels if known[wheel.filename]]

    def _is_cut_off(self) -> bool:
        return self._offline and local_file(self.url) is None

    def _fetch(self) -> list[Wheel]:
        if not self._from_settings:
            return self._page(f"{self.url}/torch/", required=True)
        extras = [f"{url}/torch/" for url in self._settings.extra_indexes]
        pages = [] if self._settings.no_index else [*extras, f"{self.url}/torch/"]
        found: dict[object, list[Wheel]] = {}
        for url in [*pages, *self._settings.find_links]:
            earlier = set(found)
            for wheel in self._page(url, required=url == f"{self.url}/torch/"):
                if (key := (wheel.public, frozenset(tag.interpreter for tag in wheel.tags))) not in earlier:
                    found.setdefault(key, []).append(wheel)
        return [wheel for wheels in found.values() for wheel in wheels]

    def _page(self, url: str, *, required: bool) -> list[Wheel]:
        try:
            wheels = self._read(url)
        except (OSError, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
            if required:
                raise IndexUnreachable(
                    f"cannot read the index {without_logins(url)}: {reason(error)}"
                ) from error
            return []
        return [wheel for wheel in wheels if is_torch_wheel(wheel.filename) and wheel.is_for(self.kind)]

    def _read(self, url: str) -> list[Wheel]:
        if path := local_file(url):
            page = path / "index.html" if path.is_dir() else path
            if path.is_dir() and not page.exists():
                return [wheel_at(file) for file in path.iterdir()]
            return _wheels_on(ProjectPage.from_html("torch", page.read_bytes(), page.as_uri()), url)
        with Web(self._settings) as web:
            response = web.request("GET", url, headers={"Accept": ACCEPT_JSON_PREFERRED})
        if response.status_code in MISSING and self._from_settings and self._settings.extra_indexes:
            return []
        response.raise_for_status()
        return _wheels_on(ProjectPage.from_response(response, "torch"), url)

    def _probe(self, wheels: Sequence[Wheel]) -> list[bool]:
        if self._is_cut_off():
            raise IndexUnreachable(f"nightlies that {self.name} no longer lists cannot be looked for offline")
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            with Web(self._settings) as web:
                return list(pool.map(web.exists, (wheel.url for wheel in wheels)))
        except OSError as error:
            raise IndexUnreachable(
                f"cannot look for older nightlies on {self.name}: {reason(error)}"
            ) from error
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _file(self) -> Path:
        return home_folder("indexes") / f"{digest(self.name, self.kind)}.v1.json"

    def _saved(self) -> _Answers:
        try:
            return msgspec.json.decode(self._file().read_bytes(), type=_Answers)
        except (OSError, ValueError) as error:
            raise IndexUnreachable(f"--offline was given, and no listing of {self.name} is saved") from error

    def _save(self, answers: _Answers) -> None:
        if self._is_cut_off():
            return
        wheels = [msgspec.structs.replace(wheel, url=without_logins(wheel.url)) for wheel in answers.wheels]
        try:
            with tempfile.NamedTemporaryFile(dir=self._file().parent, delete=False) as file:
                file.write(msgspec.json.encode(_Answers(wheels, answers.files)))
            os.replace(file.name, self._file())
        except OSError:
            pass  # A full disk costs only a later offline run its listing.


def _wheels_on(page: ProjectPage, page_url: str) -> list[Wheel]:
    return [
        Wheel(
            filename=package.filename.strip(),
            url=_with_login_of(page_url, package.url),
            sha256=package.digests.get("sha256"),
            size=package.size,
            yanked=package.is_yanked,
        )
        for package in page.packages
    ]


def _with_login_of(page_url: str, url: str) -> str:
    """An index's login goes with the links to its own host, and to no other."""
    page, link = urlsplit(page_url), urlsplit(url)
    is_own = (link.scheme, link.netloc) == (page.scheme, page.netloc.rpartition("@")[2])
    return link._replace(netloc=page.netloc).geturl() if is_own else url


_indexes: dict[tuple[str | None, Sources], Index] = {}


def releases_index(sources: Sources) -> Index:
    return _shared(release_index(sources), sources)


def nightlies_index(sources: Sources) -> Index:
    return _shared(nightly_index(sources), sources)


def _shared(url: str | None, sources: Sources) -> Index:
    index = _indexes.get((url, sources))
    if index is None or time.monotonic() - index.created > FRESH_SECONDS:
        index = _indexes[url, sources] = Index(url, sources)
    return index
