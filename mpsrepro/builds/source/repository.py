"""A repository of our own, which stands for the one that `--repo` names.

For a URL it is a partial mirror: commits come as they are asked for, trees and files only in the batches
that `fetch_objects` is given. For a clone it borrows the clone's objects, so that nothing is copied and
nothing is ever written there.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from mpsrepro.builds.source.git import Git, GitFailed, RepositoryError, split_login
from mpsrepro.builds.source.records import PYTORCH, clone_path, lock, source_folder
from mpsrepro.common.progress import Activity, Progress, no_progress
from mpsrepro.common.text import without_logins
from mpsrepro.data.build import Sources

_ANSWER_SECONDS = 30
_HASH = re.compile(r"[0-9a-fA-F]{4,40}")
_NAME_AND_STEPS = re.compile(r"(?:origin/)?(\w[^\s~^:*?\[\\]*)((?:[~^]\d*)*)")
_NOT_THERE = re.compile(r"couldn't find remote ref|not our ref|unadvertised|invalid refspec|Unable to find")
_OFFERS_FILTER = re.compile(r"< fetch=.*\bfilter\b")
# Patterns, because git refuses a plain name that does not exist.
_MAIN_LINES = ("heads/main*", "heads/master*", "heads/nightly*", "heads/release/*", "tags/v*")


def open_clone(sources: Sources) -> Git | None:
    """The user's clone, for reading only. None when `--repo` is a URL."""
    if (path := clone_path(sources)) is None:
        return None
    clone = Git(path, offline=True)
    try:
        clone("rev-parse", "--git-dir")
    except GitFailed as error:
        raise RepositoryError(f"--repo {sources.repo} is neither a git clone nor a URL: {error}") from error
    return clone


class Repository:
    def __init__(self, sources: Sources, progress: Progress = no_progress) -> None:
        self.name = without_logins(sources.repo or PYTORCH)
        self.folder = source_folder(sources)
        self.clone = open_clone(sources)
        self.git = Git(self.folder / "checkout", offline=sources.offline)
        self._progress = progress
        with lock(self.folder, "fetch"):
            if not self.git.folder.exists():
                self._create()
            origin = self._borrow(self.clone) if self.clone else sources.repo or PYTORCH
            self._origin, self.git.variables = split_login(origin)
            if self.git.attempt("config", "--local", "remote.origin.url") != self._origin:
                self._forget_logins()
                self.git("config", "--", "remote.origin.url", self._origin)

    def find(self, revision: str) -> str | None:
        """The commit that a hash, branch or tag names, fetched if need be."""
        if self.clone:
            return commit_named(self.clone, revision)
        if not (match := _NAME_AND_STEPS.fullmatch(revision)):
            return None
        name, steps = match.groups()
        start = self._find_hash(name) if _HASH.fullmatch(name) else None
        start = start or self._find_name(name)
        return start and commit_named(self.git, start + steps)

    def require(self, revision: str, what: str) -> str:
        if commit := self.find(revision):
            return commit
        if self.shallow_ends():
            raise self.too_shallow(f"lacks {what}")
        advice = "; fetch it there, or give a URL as --repo" if self.clone else ""
        raise RepositoryError(f"{what} is not in {self.name}{advice}")

    def shallow_ends(self) -> set[str]:
        """The commits whose parents were cut off."""
        path = self.git.folder / ".git" / "shallow"
        return set(path.read_text().split()) if path.exists() else set()

    def too_shallow(self, consequence: str) -> RepositoryError:
        return RepositoryError(
            f"{self.name} is a shallow clone and {consequence}; run `git fetch --unshallow` there, "
            "or leave --repo out"
        )

    def fetch_objects(self, ids: Iterable[str]) -> None:
        """Fetch trees or files in one request: left to itself, git makes one for each."""
        if not self.git.attempt("config", "remote.origin.promisor"):
            return
        present = self.git("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)")
        if missing := set(ids).difference(present.split()):
            self._fetch(missing, only="blob:none", negotiation="noop")

    def _find_hash(self, digits: str) -> str | None:
        if not commit_named(self.git, digits) and len(digits) == 40:
            self._fetch_if_there(f"{digits}:refs/commits/{digits}")
        if not commit_named(self.git, digits):  # a server cannot be asked for an abbreviation
            self._fetch_if_there(*(f"+refs/{pattern}:refs/{pattern}" for pattern in _MAIN_LINES))
        return commit_named(self.git, digits)

    def _find_name(self, name: str) -> str | None:
        ref = f"refs/names/{quote(name, safe='')}"
        known = commit_named(self.git, ref) or commit_named(self.git, name)
        if known and (self._is_cut_off or re.match(r"v\d", name)):  # release tags never move
            return known
        return commit_named(self.git, ref) if self._fetch_if_there(f"+{name}:{ref}") else None

    @property
    def _is_cut_off(self) -> bool:
        return self.git.offline and not self._origin.startswith(("/", "file://"))

    def _fetch_if_there(self, *refspecs: str) -> bool:
        try:
            self._fetch(refspecs, only="tree:0", negotiation="consecutive")
        except RepositoryError as error:
            if _NOT_THERE.search(str(error)):
                return False
            raise
        return True

    def _fetch(self, wanted: Iterable[str], *, only: str, negotiation: str) -> None:
        if self._is_cut_off:
            raise RepositoryError(f"more of {self.name} is needed than was fetched, and --offline is set")
        self._progress(Activity(key="git", text=f"fetching from {self.name}"))
        try:
            if isinstance(self._greeting, GitFailed):
                raise self._greeting
            # Asked to filter what a plain file server has, git starts fetches within fetches, without end.
            partly = [f"--filter={only}"] if _OFFERS_FILTER.search(self._greeting) else []
            with lock(self.folder, "fetch"):
                self.git(
                    *("-c", f"fetch.negotiationAlgorithm={negotiation}", "fetch", "origin", "--stdin"),
                    *("--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow"),
                    *("--quiet", *partly),
                    lines=wanted,
                )
        except GitFailed as error:
            raise RepositoryError(f"cannot fetch from {self.name}: {error}") from error
        finally:
            self._progress(Activity(key="git", text=f"fetching from {self.name}", finished=True))

    @cached_property
    def _greeting(self) -> str | GitFailed:
        """What the server says first. A fetch may rightly take minutes, so the time limit goes here."""
        with tempfile.NamedTemporaryFile("r", errors="replace") as packets:
            variables = self.git.variables | {"GIT_TRACE_PACKET": packets.name}
            git = Git(self.git.folder, offline=self.git.offline, variables=variables)
            try:
                git("ls-remote", "--tags", "origin", timeout=_ANSWER_SECONDS)
            except GitFailed as error:
                return error
            return packets.read()

    def _create(self) -> None:
        partial = self.folder / "checkout.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        Git(partial, offline=True)("init", "--quiet", "--template=", "--initial-branch=unborn")
        partial.rename(self.git.folder)

    def _forget_logins(self) -> None:
        """Earlier releases stored the origin's login, and git copied it to submodules with relative URLs."""
        ours = self.git.folder / ".git"
        for config in filter(Path.is_file, [*ours.glob("modules/**/config"), ours / "config"]):
            _update(config, os.fsencode(without_logins(os.fsdecode(config.read_bytes()))))

    def _borrow(self, clone: Git) -> str:
        """Use the clone's objects. Returns where to get what it lacks: submodules and, if partial, files."""
        theirs, ours = git_folder(clone), self.git.folder / ".git"
        _update(ours / "objects" / "info" / "alternates", os.fsencode(theirs / "objects") + b"\n")
        if (theirs / "shallow").exists():
            _update(ours / "shallow", (theirs / "shallow").read_bytes())
        else:
            (ours / "shallow").unlink(missing_ok=True)
        promisor = clone.attempt("config", "--get-regexp", r"^remote\..*\.promisor$", "true")
        if promisor:
            self.git("config", "remote.origin.promisor", "true")
        remote = promisor.partition(".promisor ")[0] if promisor else "remote.origin"
        url = clone.attempt("config", f"{remote}.url") or "."
        return url if ":" in url else os.path.normpath(clone.folder / url)


def git_folder(git: Git) -> Path:
    """What all of a clone's work trees share."""
    return (git.folder / git("rev-parse", "--git-common-dir")).resolve()


def commit_named(git: Git, revision: str) -> str | None:
    # Unlike rev-parse, this never makes a partial clone fetch.
    options = ("--missing=allow-any", "--no-walk", "--end-of-options")
    if ".." in revision or revision.startswith("^"):
        return None
    return git.attempt("rev-list", *options, f"{revision}^{{commit}}", "--") or None


def _update(path: Path, content: bytes) -> None:
    """Replace a file in one step, since another command may be reading it."""
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)
