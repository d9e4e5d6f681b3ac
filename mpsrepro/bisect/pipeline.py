"""A whole bisect: releases or a folder of wheels, then nightlies, then commits."""

from mpsrepro.bisect.ends.by_metric import search_by_metric
from mpsrepro.bisect.ends.given import search_between
from mpsrepro.bisect.ends.missing import search_everywhere
from mpsrepro.bisect.marking.by_failure import FailureMarker
from mpsrepro.bisect.marking.by_metric import MetricMarker
from mpsrepro.bisect.nightlies import follow_into_nightlies
from mpsrepro.bisect.request import Request
from mpsrepro.bisect.result import Answer, Edge, NoAnswer
from mpsrepro.bisect.stages import Stages


def bisect(marker: FailureMarker | MetricMarker, request: Request) -> Answer:
    stages = Stages(marker, request)
    try:
        histories = [_refine(stages, edge) for edge in _first_edges(stages, marker)]
    except NoAnswer as end:
        tested = tuple(marker.tested().values())
        notes = (str(end), *stages.notes, *marker.notes())
        return Answer(status=end.status, stage=stages.stage, tested=tested, notes=notes)
    edges = tuple(history[-1] for history in histories)
    return Answer(
        status=edges[0].status,
        stage=edges[0].stage,
        edges=edges,
        coarser=tuple(edge for history in histories for edge in history[:-1]),
        tested=tuple(marker.tested().values()),
        notes=(*stages.notes, *marker.notes()),
    )


def _first_edges(stages: Stages, marker: FailureMarker | MetricMarker) -> list[Edge]:
    good, bad = stages.request.good, stages.request.bad
    if isinstance(marker, MetricMarker):
        return [search_by_metric(stages, marker)]
    if good and bad:
        return [search_between(stages, marker, good, bad)]
    return search_everywhere(stages, marker)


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
