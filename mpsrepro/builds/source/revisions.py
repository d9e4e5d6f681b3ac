"""`git:REV` as a build."""

from mpsrepro.builds.source.contents import fetch_trees, list_files, read_blobs
from mpsrepro.builds.source.repository import Repository
from mpsrepro.common.errors import InputError
from mpsrepro.common.versions import public_version
from mpsrepro.data.build import Build, Sources


def resolve_revision(revision: str, sources: Sources) -> Build:
    if not revision.strip():
        raise InputError("git: needs a revision, as in git:main or git:2ba9b56")
    repository = Repository(sources)
    commit = repository.require(revision, f"the revision {revision!r}")
    return source_build(commit, _version(repository, commit))


def source_build(commit: str, version: str | None = None) -> Build:
    return Build(origin="source", label=f"git:{commit[:12]}", version=version, commit=commit)


def _version(repository: Repository, commit: str) -> str | None:
    """What PyTorch's own build calls this commit."""
    fetch_trees(repository, [commit])
    text = "".join(read_blobs(repository, list_files(repository, commit, "version.txt").values()).values())
    version = public_version(text)
    return f"{version}+git{commit[:7]}" if version else None
