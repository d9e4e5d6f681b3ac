"""The one place that starts git."""

import logging
import os
import shlex
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from mpsrepro.common.errors import InputError
from mpsrepro.common.text import LOGIN, loggable

logger = logging.getLogger(__name__)

# A hook or `git bisect run` sets these, and they would aim our commands at the user's clone.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_SHALLOW_FILE",
)
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.autocrlf=false",
    "core.quotePath=false",
    "i18n.logOutputEncoding=UTF-8",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    # git distrusts submodules at local paths, but we fetch them only to run their code.
    "protocol.file.allow=always",
)
_LOGIN_HELPER = (
    r"""!f() { [ "$1" != get ] || printf 'username=%s\npassword=%s\n' """
    '"$MPSREPRO_GIT_USER" "$MPSREPRO_GIT_PASSWORD"; }; f'
)


class RepositoryError(InputError):
    """The repository cannot be reached, or lacks what was asked of it."""


class GitFailed(RepositoryError):
    """git's own complaint, as one line."""


class Git:
    """Runs git in one folder. Offline, it can reach only local paths."""

    def __init__(self, folder: Path, *, offline: bool, variables: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.offline = offline
        self.variables = dict(variables or {})

    def __call__(self, *args: str, lines: Iterable[str] = (), timeout: float | None = None) -> str:
        return self.raw(*args, lines=lines, timeout=timeout).decode(errors="replace").removesuffix("\n")

    def attempt(self, *args: str) -> str | None:
        """The output, or None for a question to which git says "no" by failing."""
        try:
            return self(*args)
        except GitFailed:
            return None

    def raw(self, *args: str, lines: Iterable[str] = (), timeout: float | None = None) -> bytes:
        try:
            import git  # raises when the program is missing, which only work on commits should notice
        except ImportError as error:
            raise RepositoryError("git is not installed, or not on PATH") from error
        logger.info("running git %s in %s", loggable(shlex.join(args)), self.folder)
        with tempfile.TemporaryFile() as stdin:
            stdin.writelines(f"{line}\n".encode() for line in lines)
            stdin.seek(0)
            status, stdout, stderr = git.Git().execute(
                [*self._command(git.Git.GIT_PYTHON_GIT_EXECUTABLE or "git"), *args],
                istream=stdin,
                env=self.variables,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
                kill_after_timeout=timeout,
            )
        if status != 0:
            logger.debug("git ended with status %s: %s", status, loggable(stderr))
            raise GitFailed(_complaint(stderr) or f"git ended with status {status}")
        return bytes(stdout)

    def _command(self, program: str) -> list[str]:
        return [
            "env",
            *(word for name in REPOSITORY_VARIABLES for word in ("-u", name)),
            "GIT_TERMINAL_PROMPT=0",
            "GIT_NO_LAZY_FETCH=1",  # it asks for one object at a time, and would write to a user's clone
            *(["GIT_ALLOW_PROTOCOL=file"] if self.offline else []),
            program,
            *("-C", str(self.folder)),
            *(word for setting in _SETTINGS for word in ("-c", setting)),
        ]


def split_login(url: str) -> tuple[str, dict[str, str]]:
    """The URL to store, and the variables that have git give its login to that server alone."""
    if not url.startswith(("http://", "https://")) or not (login := LOGIN.search(url)):
        return url, {}
    scheme, rest = url[: login.start()], url[login.end() :]
    user, _, password = (unquote(part, errors="surrogateescape") for part in login[0][:-1].partition(":"))
    # An empty helper turns off the user's own, which would save the password. Without one, they may know it.
    settings = [("helper", "") if password else ("username", user), ("helper", _LOGIN_HELPER)]
    variables = {"MPSREPRO_GIT_USER": user, "MPSREPRO_GIT_PASSWORD": password}
    for number, (key, value) in enumerate(settings, int(os.environ.get("GIT_CONFIG_COUNT") or 0)):
        variables[f"GIT_CONFIG_KEY_{number}"] = f"credential.{scheme}{rest.partition('/')[0]}.{key}"
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return scheme + rest, variables


def _complaint(stderr: str) -> str:
    if stderr.startswith("Timeout:"):
        return "no answer in time"
    lines = stderr.strip().splitlines()
    errors = [line.partition(": ")[2] for line in lines if line.startswith(("fatal: ", "error: "))]
    return next(iter(errors or lines), "")
