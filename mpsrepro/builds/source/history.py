"""How nightlies, tags, cherry-picks and reverts relate to PyTorch's main branch."""

import logging
import re
from collections.abc import Sequence

from msgspec import Struct

from mpsrepro.builds.source.git import RepositoryError
from mpsrepro.builds.source.repository import Repository
from mpsrepro.common.text import loggable
from mpsrepro.data.build import BuildInfo

logger = logging.getLogger(__name__)

_NIGHTLY = re.compile(r"\d{4}-\d\d-\d\d nightly release \(([0-9a-f]{40})\)")
_PICKED = re.compile(r"\(cherry picked from commit ([0-9a-f]{7,40})\)")
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,40})")
_PR_IN_SUBJECT = re.compile(r"\(#(\d{1,9})\)\"*$")
_PR_IN_BODY = re.compile(
    r"^(?:Pull Request resolved:|Reverted) \S+/pull/(\d{1,9})", re.MULTILINE | re.IGNORECASE
)
_RELEASE = re.compile(r"(\d+\.\d+\.\d+)(\.post\d+)?(\+\S+)?")
_SOURCE_VERSION = re.compile(r"\S+\+git([0-9a-f]{7,40})")
_SHORTEST_HASH = 7


class Commit(Struct, frozen=True, kw_only=True):
    sha: str
    parent: str | None
    subject: str
    body: str

    @property
    def pr(self) -> int | None:
        """The number of its pull request. A revert has none of its own, and gives the one that it undoes."""
        match = _PR_IN_SUBJECT.search(self.subject) or _PR_IN_BODY.search(self.body)
        return int(match[1]) if match else None

    @property
    def picked_from(self) -> str | None:
        match = _PICKED.search(self.body)
        return match[1] if match else None


class Span(Struct, frozen=True, kw_only=True):
    """What lies between an older and a newer commit."""

    older: str
    newer: str
    commits: tuple[Commit, ...]
    """What the newer side gained, oldest first, each the parent of the next."""
    branch: tuple[Commit, ...]
    """What only the older side has: the commits of its release branch."""

    @property
    def base(self) -> str:
        """The older commit itself, or where its branch left the newer one's."""
        return (self.commits[0].parent or self.older) if self.commits else self.newer


def source_commit(repository: Repository, build: BuildInfo) -> str:
    """The commit whose tree a build was made from."""
    version = build.version or ""
    release, source = _RELEASE.fullmatch(version), _SOURCE_VERSION.fullmatch(version)
    names = [build.commit, build.git, source and source[1], release and f"v{release[1]}"]
    revisions = [name for name in names if name and re.fullmatch(r"[0-9a-f]{7,40}|v[\d.]+", name)]
    if not revisions:
        raise RepositoryError(f"torch {version} does not say which commit it was built from")
    found = next(filter(None, map(repository.find, revisions[:-1])), None)
    sha = found or repository.require(revisions[-1], f"the commit of torch {version} ({revisions[-1]})")
    if nightly := _NIGHTLY.match(read_commit(repository, sha).subject):
        return repository.require(nightly[1], f"the source of torch {version} ({nightly[1]})")
    return sha


def read_commit(repository: Repository, sha: str) -> Commit:
    return _log(repository, "--no-walk", sha)[0]


def span_between(repository: Repository, older: str, newer: str) -> Span:
    commits = _log(repository, "--first-parent", "--reverse", newer, f"^{older}")
    branch = _log(repository, "--first-parent", "--reverse", older, f"^{newer}")
    if any(commit.parent is None for commit in (*commits, *branch)):
        ends = f"{older[:12]} and {newer[:12]}"
        if repository.shallow_ends():
            raise repository.too_shallow(f"lacks the history between {ends}")
        raise RepositoryError(f"{ends} have no common history in {repository.name}")
    return Span(older=older, newer=newer, commits=commits, branch=branch)


def original_of(repository: Repository, commit: Commit) -> Commit | None:
    """The commit that a cherry-pick was taken from, where the repository has it."""
    try:
        if commit.picked_from and (sha := repository.find(commit.picked_from)):
            return read_commit(repository, sha)
    except RepositoryError as error:
        logger.debug("cannot get the original of %s: %s", commit.sha[:12], loggable(error))
    return None


def undone(commits: Sequence[Commit]) -> dict[str, str]:
    """Each commit that a later one of these reverts, with that revert. A reverted revert undoes nothing."""
    # A revert that is itself cherry-picked names the original, and not the pick that it undoes.
    names = {commit.picked_from[:_SHORTEST_HASH]: commit for commit in commits if commit.picked_from}
    names |= {commit.sha[:_SHORTEST_HASH]: commit for commit in commits}
    reverts: dict[str, str] = {}
    for commit in reversed(commits):
        if commit.sha in reverts:
            continue
        for name in _REVERTS.findall(commit.body):
            target = names.get(name[:_SHORTEST_HASH])
            if target and (target.sha.startswith(name) or (target.picked_from or "").startswith(name)):
                reverts.setdefault(target.sha, commit.sha)
    return reverts


def net_commits(span: Span) -> list[Commit]:
    """The commits that make the two sides differ: not cancelled by a revert, nor picked onto both."""
    gained, lost = _uncancelled(span.commits), _uncancelled(span.branch)
    on_both = {_identity(commit) for commit in gained} & {_identity(commit) for commit in lost}
    return [commit for commit in (*gained, *lost) if _identity(commit) not in on_both]


def _uncancelled(commits: Sequence[Commit]) -> list[Commit]:
    reverts = undone(commits)
    cancelled = {*reverts, *reverts.values()}
    return [commit for commit in commits if commit.sha not in cancelled]


def _identity(commit: Commit) -> str:
    return commit.picked_from or commit.sha


def _log(repository: Repository, *args: str) -> tuple[Commit, ...]:
    fields = repository.git("rev-list", "--format=%x00%H%x00%P%x00%s%x00%b%x00", *args, "--").split("\0")
    return tuple(
        Commit(sha=sha, parent=parents.partition(" ")[0] or None, subject=subject, body=body)
        for sha, parents, subject, body in zip(*(fields[start::5] for start in (1, 2, 3, 4)), strict=True)
    )
