"""A whole bisect: releases or a folder of wheels, then nightlies, then commits."""

from mpsrepro.bisect.bounded import search_between
from mpsrepro.bisect.edge import Answer, Edge, NoAnswer
from mpsrepro.bisect.examiner import FailureExaminer
from mpsrepro.bisect.measured import search_by_metric
from mpsrepro.bisect.metric import MetricExaminer
from mpsrepro.bisect.nightlies import follow_into_nightlies
from mpsrepro.bisect.request import Request
from mpsrepro.bisect.stages import Stages
from mpsrepro.bisect.unbounded import search_everywhere


def bisect(examiner: FailureExaminer | MetricExaminer, request: Request) -> Answer:
    stages = Stages(examiner, request)
    try:
        histories = [_refine(stages, edge) for edge in _first_edges(stages, examiner)]
    except NoAnswer as end:
        tested = tuple(examiner.tested().values())
        notes = (str(end), *stages.notes, *examiner.notes())
        return Answer(status=end.status, stage=stages.stage, tested=tested, notes=notes)
    edges = tuple(history[-1] for history in histories)
    return Answer(
        status=edges[0].status,
        stage=edges[0].stage,
        edges=edges,
        coarser=tuple(edge for history in histories for edge in history[:-1]),
        tested=tuple(examiner.tested().values()),
        notes=(*stages.notes, *examiner.notes()),
    )


def _first_edges(stages: Stages, examiner: FailureExaminer | MetricExaminer) -> list[Edge]:
    good, bad = stages.request.good, stages.request.bad
    if isinstance(examiner, MetricExaminer):
        return [search_by_metric(stages, examiner)]
    if good and bad:
        return [search_between(stages, examiner, good, bad)]
    return search_everywhere(stages, examiner)


def _refine(stages: Stages, edge: Edge) -> list[Edge]:
    """The edge as each stage left it, the finest last."""
    history = [edge]

    def add(finer: Edge) -> None:
        ends = [(e.before.build, e.after.build) for e in (history[-1], finer)]
        if ends[0] == ends[1] or history[-1].stage == finer.stage:
            history.pop()
        history.append(finer)

    if edge.stage == "release":
        add(follow_into_nightlies(stages, edge))
    commits, request = stages.request.commits, stages.request
    if commits and request.stop_at == "commit":
        # Ends that are source builds have been built already, so the user means to build.
        add(
            commits.follow(
                history[-1], stages.narrow if request.from_source or edge.stage == "commit" else None
            )
        )
    return [commits.locate(step) for step in history] if commits else history
