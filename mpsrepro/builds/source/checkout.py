"""Move our own checkout to a commit, keeping what earlier builds left so that the next is incremental."""

import shutil
from pathlib import Path

from mpsrepro.builds.source.contents import fetch_trees, list_files, submodules
from mpsrepro.builds.source.git import Git, GitFailed, RepositoryError
from mpsrepro.builds.source.repository import Repository, commit_named, git_folder


def check_out(repository: Repository, commit: str) -> None:
    """Check out the commit and its submodules. The caller holds the build lock."""
    git = repository.git
    fetch_trees(repository, [repository.require(commit, f"the commit {commit}")])
    repository.fetch_objects(list_files(repository, commit).values())
    for stale in git_folder(git).glob("**/index.lock"):  # left by a command that was killed
        stale.unlink()
    git("checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", commit)
    _update_submodules(git, git_folder(repository.clone) if repository.clone else None)


def clean(repository: Repository) -> None:
    repository.git("clean", "-ffdxq")
    repository.git("submodule", "foreach", "--recursive", "git clean -ffdxq")


def _update_submodules(git: Git, clones_git_folder: Path | None) -> None:
    """Check out each submodule, from the user's clone where that has it, which needs no network."""
    _remove_former_submodules(git)
    pinned = submodules(git, "HEAD")
    if not pinned:
        return
    git("submodule", "--quiet", "init")
    git("submodule", "--quiet", "sync")
    for entry in git("config", "-z", "--file=.gitmodules", "--get-regexp", r"\.path$").split("\0"):
        key, _, path = entry.partition("\n")
        if path not in pinned:
            continue
        name = key.removeprefix("submodule.").removesuffix(".path")
        theirs = clones_git_folder / "modules" / name if clones_git_folder else None
        if commit_named(Git(git.folder / path, offline=True), "HEAD") != pinned[path]:
            _fetch_submodule(git, name, path, pinned[path], theirs)
        inside = Git(git.folder / path, offline=git.offline, variables=git.variables)
        inside("reset", "--quiet", "--hard")
        _update_submodules(inside, theirs)


def _fetch_submodule(git: Git, name: str, path: str, commit: str, theirs: Path | None) -> None:
    update = ("submodule", "--quiet", "update", "--force", "--checkout", "--", path)
    try:
        if theirs and theirs.is_dir() and commit_named(Git(theirs, offline=True), commit):
            url = git("config", f"submodule.{name}.url")
            # The first setting is for a new clone, and the second for a fetch into one that exists.
            git("-c", f"submodule.{name}.url={theirs}", "-c", f"url.{theirs}.insteadOf={url}", *update)
            git("submodule", "--quiet", "sync", "--", path)
        else:
            git(*update)
    except GitFailed as error:
        raise RepositoryError(f"cannot get the submodule {path}: {error}") from error


def _remove_former_submodules(git: Git) -> None:
    """Remove the submodules of other commits, which git leaves behind and which break PyTorch's build."""
    for path in git("ls-files", "-z", "--others").split("\0"):
        if path.endswith("/") and (git.folder / path / ".git").is_file():
            shutil.rmtree(git.folder / path)
