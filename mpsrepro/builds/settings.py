"""Where packages come from, and how to reach them: our options, then uv's settings, then pip's."""

import configparser
import logging
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import platformdirs

from mpsrepro.builds.environment.interpreter import users_python
from mpsrepro.common.errors import InputError
from mpsrepro.common.network import Network
from mpsrepro.common.text import LOGIN, with_escaped_login, without_logins
from mpsrepro.data.build import Sources
from mpsrepro.probe import system

logger = logging.getLogger(__name__)

PYTORCH_INDEXES = "https://download.pytorch.org/whl"


class Settings(Network, frozen=True, kw_only=True):
    index: str | None
    """None is PyPI."""
    extra_indexes: tuple[str, ...]
    pip_style: bool
    """Whether the best version on any index wins, as for pip, or the first index that has the project."""
    find_links: tuple[str, ...]
    no_index: bool


def user_settings(sources: Sources) -> Settings:
    uv, pip, env = _uv_config(), _pip_config(sources), os.environ.get
    named = [index for index in uv.get("index", ()) if not index.get("explicit")]
    default = next((_with_login(index) for index in named if index.get("default")), None)
    extras = [
        *(re.sub(r"^[\w.-]+=", "", url) for url in env("UV_INDEX", "").split()),
        *env("UV_EXTRA_INDEX_URL", "").split(),
        *(_with_login(index) for index in named if not index.get("default")),
        *uv.get("extra-index-url", ()),
    ]
    links = [*filter(None, env("UV_FIND_LINKS", "").split(",")), *uv.get("find-links", ())]
    index = env("UV_DEFAULT_INDEX") or env("UV_INDEX_URL") or default or uv.get("index-url")
    index = index or pip.get("index-url")
    system = env("UV_SYSTEM_CERTS") or env("UV_NATIVE_TLS") or uv.get("system-certs") or uv.get("native-tls")
    bundles = (pip.get("cert"), env("SSL_CERT_FILE"), env("REQUESTS_CA_BUNDLE"), env("CURL_CA_BUNDLE"))
    trusted = env("UV_INSECURE_HOST", "").split() or uv.get("allow-insecure-host")
    return Settings(
        index=as_url(index) if index else None,
        extra_indexes=tuple(map(as_url, extras or pip.get("extra-index-url", "").split())),
        pip_style=not extras or "unsafe" in env("UV_INDEX_STRATEGY", uv.get("index-strategy", "")),
        find_links=tuple(map(as_url, links or pip.get("find-links", "").split())),
        no_index=_is_on(uv.get("no-index") or pip.get("no-index")),
        proxy=uv.get("https-proxy") or uv.get("http-proxy") or pip.get("proxy"),
        certificates=next((os.path.expanduser(bundle) for bundle in bundles if bundle), None),
        client_certificate=env("SSL_CLIENT_CERT") or pip.get("client-cert"),
        system_certificates=_is_on(system),
        trusted_hosts=tuple(trusted or pip.get("trusted-host", "").split()),
    )


def release_index(sources: Sources) -> str | None:
    """The URL of the index of releases, or None to leave it to the user's settings."""
    if sources.index_url:
        return as_url(sources.index_url)
    return f"{PYTORCH_INDEXES}/{sources.channel}" if sources.channel else None


def nightly_index(sources: Sources) -> str:
    """The URL of the index of nightlies. The `cpu` channel is also where the wheels for macOS are."""
    return as_url(sources.nightly_url or f"{PYTORCH_INDEXES}/nightly/{sources.channel or 'cpu'}")


def as_url(location: str) -> str:
    """The URL of an index or, as pip allows, of a folder."""
    if "://" not in location:
        return Path(os.path.expanduser(location)).absolute().as_uri()
    location = with_escaped_login(location)
    try:
        parts = urlsplit(location)
    except ValueError as error:
        raise InputError(f"{without_logins(location)} is not a URL: {error}") from error
    # Others would take the start of the password for a port, and quote it.
    if "@" not in parts.netloc and LOGIN.search(location):
        raise InputError(f"in the password of {without_logins(location)}, write / as %2F, ? as %3F, # as %23")
    return location.rstrip("/")


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _with_login(index: dict[str, Any]) -> str:
    """A named index's URL, with the login that uv keeps in variables."""
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    url = urlsplit(str(index.get("url", "")))
    return (url._replace(netloc=f"{':'.join(login)}@{url.netloc}") if any(login) else url).geturl()


def _uv_config() -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for table in _uv_tables():
        merged |= table | table.get("pip", {}) | {"index": table.get("index", []) + merged.get("index", [])}
    return merged


def _uv_tables() -> Iterator[dict[str, Any]]:
    """uv's settings, from the weakest to the strongest: the system's, the user's, the nearest project's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield _toml(Path(named))
    elif not _is_on(os.environ.get("UV_NO_CONFIG")):
        yield _toml(Path("/etc/uv/uv.toml"))
        yield _toml(_xdg_config() / "uv" / "uv.toml")
        for folder in (Path.cwd(), *Path.cwd().parents):
            if table := _toml(folder / "uv.toml") or _toml(folder / "pyproject.toml").get("tool", {}).get(
                "uv"
            ):
                yield table
                return


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        logger.debug("ignoring the settings in %s: %s", path, error.strerror)
        return {}
    except ValueError as error:
        raise InputError(f"cannot read uv's settings in {path}: {error}") from error


def _pip_config(sources: Sources) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files(sources), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InputError(f"cannot read pip's settings: {str(error).splitlines()[0]}") from error
    pairs = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def _pip_files(sources: Sources) -> list[Path]:
    """pip's configuration files, from the weakest to the strongest."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    shared = [platformdirs.site_config_path("pip"), Path("/etc")]
    user = [Path.home() / ".pip", _xdg_config() / "pip"]
    if system.IS_MAC:
        user.append(platformdirs.user_data_path("pip"))
    environment = Path(users_python(sources)).parent.parent
    files = [folder / "pip.conf" for folder in (*shared, *([] if named else user), environment)]
    return [*files, Path(named)] if named else files


def _xdg_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
