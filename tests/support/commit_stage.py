"""Give the commit stage an answer of an earlier stage, without running any build."""

from mpsrepro.bisect import result
from mpsrepro.bisect.commits.stage import CommitStage
from mpsrepro.common.progress import no_progress
from mpsrepro.data.build import Build, BuildInfo, Sources
from mpsrepro.data.outcome import Op, Outcome
from mpsrepro.data.repro import Repro


def follow(repo, good, bad, *, op="cumsum", source="", offline=False, **failure):
    """`good` and `bad` are each a `git_version`, or a whole `BuildInfo`."""
    failure = {"verdict": "crash", "device": "mps", "op": op and Op(name=f"aten.{op}.default")} | failure
    before, after = _side(good, "good", verdict="pass"), _side(bad, "bad", **failure)
    sources = Sources(repo=str(repo), offline=offline)
    stage = CommitStage(Repro(name="bug.py", source=source), sources, no_progress, fresh=False)
    return stage.follow(
        result.Edge(stage="nightly", direction="regression", before=before, after=after), None
    )


def _side(said, mark, **outcome):
    info = said if isinstance(said, BuildInfo) else BuildInfo(version="2.2.0.dev20231001", git=said)
    build = Build(origin="nightly", label=mark, version=info.version)
    return result.Tested(build=build, outcome=Outcome(repro="bug.py", build=info, **outcome), mark=mark)


def suspects(answer):
    return [suspect.commit for suspect in answer.suspects]


def commits(answer):
    return answer.before.outcome.build.commit, answer.after.outcome.build.commit
