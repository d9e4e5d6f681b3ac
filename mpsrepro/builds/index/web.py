"""HTTP, with the user's proxy and certificates."""

import logging
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from mpsrepro import __version__
from mpsrepro.builds.settings import Settings
from mpsrepro.common.text import loggable, without_logins

logger = logging.getLogger(__name__)

CONNECTIONS = 16
CONNECT_SECONDS, READ_SECONDS = 10, 120
MISSING = (403, 404, 410)
"""PyTorch's host answers 403 for a file that it does not have."""


class Web:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"mpsrepro/{__version__}"
        self._session.cert = settings.client_certificate
        retry = Retry(
            2,
            connect=1,
            backoff_factor=0.25,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=CONNECTIONS))

    def __enter__(self) -> "Web":
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """Send a request, with retries. Raises `OSError`, of which all of requests' errors are kinds."""
        proxy = self._settings.proxy
        response = self._session.request(
            method,
            url,
            timeout=(CONNECT_SECONDS, READ_SECONDS),
            verify=self._verification(url),
            proxies={"http": proxy, "https": proxy} if proxy else None,
            **options,
        )
        logger.info("%s %s: %d", method, loggable(url), response.status_code)
        return response

    def exists(self, url: str) -> bool:
        if path := local_file(url):
            return path.exists()
        response = self.request("HEAD", url)
        if response.status_code in (405, 501):
            response = self.request("GET", url, headers={"Range": "bytes=0-0"}, stream=True)
            response.close()
        if response.status_code in MISSING:
            return False
        response.raise_for_status()
        return True

    def _verification(self, url: str) -> bool | str:
        address = urlsplit(without_logins(url))
        if {address.hostname, address.netloc} & set(self._settings.trusted_hosts):
            return False
        system = ssl.get_default_verify_paths().cafile if self._settings.system_certificates else None
        return self._settings.certificates or system or True


def local_file(url: str) -> Path | None:
    address = urlsplit(url)
    return Path(url2pathname(address.path)) if address.scheme == "file" else None


def reason(error: BaseException) -> str:
    """The root of a chain of errors, since requests wraps it in three layers of detail."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    while cause := error.__cause__ or error.__context__:
        error = cause
    return without_logins(getattr(error, "strerror", None) or str(error))
