"""The commit stage: from two builds to the commits between them, their suspects and the one commit."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace
from packaging.version import Version

from mpsrepro.bisect.commits.from_source import SourceSearch
from mpsrepro.bisect.commits.suspects.clues import clues_from
from mpsrepro.bisect.commits.suspects.ranking import Ranked, rank_suspects
from mpsrepro.bisect.result import Edge, Narrow, NoChange, Suspect, Tested
from mpsrepro.builds.source.git import RepositoryError
from mpsrepro.builds.source.history import Span, source_commit, span_between
from mpsrepro.builds.source.records import PYTORCH
from mpsrepro.builds.source.repository import Repository
from mpsrepro.common.progress import Progress
from mpsrepro.common.text import counted
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.repro import Repro


@dataclass(frozen=True)
class CommitStage:
    repro: Repro
    sources: Sources
    progress: Progress
    fresh: bool

    def locate(self, edge: Edge) -> Edge:
        """Fills in the commit of each side, as far as the repository tells it."""
        with suppress(RepositoryError):
            edge = replace(edge, before=self._located(edge.before))
        with suppress(RepositoryError):
            edge = replace(edge, after=self._located(edge.after))
        return edge

    def follow(self, edge: Edge, narrow: Narrow | None) -> Edge:
        """Adds the suspects and, given `narrow`, builds commits. Where it cannot, the answer stands."""
        edge = self.locate(edge)
        try:
            span = span_between(self._repository, self._commit(edge.before), self._commit(edge.after))
            if span.older != span.newer:
                return self._follow_span(span, edge, narrow)
        except RepositoryError as error:
            return _with_note(edge, f"The commits could not be looked at: {error}.")
        return _with_note(
            edge,
            f"Both were built from the same commit, {span.newer[:12]}. "
            "They differ in how they were built, or in their dependencies.",
        )

    @cached_property
    def _repository(self) -> Repository:
        return Repository(self.sources, self.progress)

    def _commit(self, tested: Tested) -> str:
        said, asked = tested.outcome.build, tested.build
        known = replace(said, version=said.version or asked.version, commit=said.commit or asked.commit)
        return source_commit(self._repository, known)

    def _located(self, tested: Tested) -> Tested:
        build = replace(tested.outcome.build, commit=self._commit(tested))
        return replace(tested, outcome=replace(tested.outcome, build=build))

    def _follow_span(self, span: Span, edge: Edge, narrow: Narrow | None) -> Edge:
        clues = clues_from(edge.bad.outcome, self.repro, is_fix=edge.direction == "fix")
        ranked = rank_suspects(self._repository, span, clues)
        if not narrow or not span.commits:
            return _described(edge, span, ranked)
        first = next((one.commit.sha for one in ranked if one.commit in span.commits), None)
        try:
            edge = SourceSearch(span, edge, narrow, self.sources, self.fresh).run(first, self.progress.note)
        except NoChange as error:
            return _with_note(_described(edge, span, ranked), str(error))
        assert edge.before.build.commit and edge.after.build.commit
        left = span_between(self._repository, edge.before.build.commit, edge.after.build.commit)
        return _described(edge, left, rank_suspects(self._repository, left, clues))


def is_older(a: Build, b: Build, sources: Sources) -> bool:
    """For source builds. On two branches the versions decide, or else which has gained less."""
    assert a.commit and b.commit
    span = span_between(Repository(sources), a.commit, b.commit)
    mine, theirs = (Version(build.version or "0").release for build in (a, b))
    if span.commits and span.branch and mine != theirs:
        return mine < theirs
    return len(span.commits) > len(span.branch)


def _described(edge: Edge, span: Span, ranked: list[Ranked]) -> Edge:
    count = len(span.commits)
    notes = [f"{counted(count, 'commit')}: {PYTORCH}/compare/{span.older}...{span.newer}"]
    if span.branch:
        notes.append(
            f"The older build lies on a branch, so they are counted from its cut at {span.base[:12]}."
        )
    if not ranked:
        notes.append("There are no suspects, since these commits cancel each other.")
    both_ours = edge.before.build.origin == edge.after.build.origin == "source"
    return replace(
        edge,
        adjacent=edge.adjacent or (both_ours and count == 1 and not span.branch),
        suspects=tuple(map(_suspect, ranked)),
        notes=(*edge.notes, *notes),
    )


def _suspect(ranked: Ranked) -> Suspect:
    """A cherry-pick is named by its original, whose pull request has the author and the discussion."""
    commit = ranked.original or ranked.commit
    return Suspect(
        commit=commit.sha,
        subject=commit.subject,
        pr=commit.pr,
        url=f"{PYTORCH}/pull/{commit.pr}" if commit.pr else f"{PYTORCH}/commit/{commit.sha}",
        why="; ".join(ranked.reasons),
        cherry_pick=ranked.commit.sha if ranked.original else None,
    )


def _with_note(edge: Edge, note: str) -> Edge:
    return replace(edge, notes=(*edge.notes, note))
