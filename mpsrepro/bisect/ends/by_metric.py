"""The first stage of a search by --metric: the two ends set the threshold, if they can be told apart."""

from collections.abc import Sequence

from mpsrepro.bisect.ends import timeline
from mpsrepro.bisect.ends.given import first_stage
from mpsrepro.bisect.marking.by_metric import MetricMarker
from mpsrepro.bisect.result import Edge, NoAnswer, NoChange
from mpsrepro.bisect.search import PATIENCE_INSIDE
from mpsrepro.bisect.stages import Stages
from mpsrepro.data.build import Build


def search_by_metric(stages: Stages, marker: MetricMarker) -> Edge:
    request = stages.request
    good, bad = _ends(stages, marker)
    stages.announce(first_stage(stages), [good, bad], [good, bad])
    worse = marker.compare(good, bad)
    if worse == 0:
        raise NoAnswer("untestable", f"The ends cannot be told apart: {_figures(marker, good, bad)}.")
    if worse < 0 and not (request.good or request.bad):
        good, bad, worse = bad, good, 1
    # A printed number may be a speed or a score, so only the user knows which way is worse.
    if worse < 0 and isinstance(marker.metric.what, str):
        raise NoAnswer("never-fails", f"The bad end is the better one: {_figures(marker, good, bad)}.")
    marker.adopt(good, bad, worse)
    span = timeline.between(stages, good, bad)
    try:
        return span.mark_up(stages.narrow(span.stage, span.builds, span.direction))
    except NoChange as error:
        raise NoAnswer("untestable", "The ends could not be told apart when measured again.") from error


def _ends(stages: Stages, marker: MetricMarker) -> tuple[Build, Build]:
    """A missing end is the newest or the oldest build that gives a number."""
    good, bad = stages.request.good, stages.request.bad
    if good and bad:
        return _first_measurable(stages, marker, [good]), _first_measurable(stages, marker, [bad])
    nightlies = timeline.recent_nightlies(stages)
    builds = timeline.candidates(stages, nightlies)
    newest_first = [*nightlies[-1:], *builds[::-1]]
    bad = _first_measurable(stages, marker, [bad] if bad else [b for b in newest_first if b != good])
    return _first_measurable(stages, marker, [good] if good else [b for b in builds if b != bad]), bad


def _first_measurable(stages: Stages, marker: MetricMarker, builds: Sequence[Build]) -> Build:
    for build in builds[:PATIENCE_INSIDE]:
        stages.announce(first_stage(stages), builds, [build])
        if marker.can_measure(build):
            return build
        if (outcome := marker.tested()[build].outcome).verdict == "pass":
            text = marker.metric.printed(outcome)
            trouble = f"matched {text!r}, which is not a plain number" if text else "matched nothing"
            raise NoAnswer("untestable", f"It ran on {build.short_name}, where --metric {trouble}.")
    raise NoAnswer("untestable", "A metric needs two ends on which it runs to its end.")


def _figures(marker: MetricMarker, *ends: Build) -> str:
    tested = marker.tested()
    return ", ".join(f"{marker.metric.show(tested[end].measured or 0)} on {end.short_name}" for end in ends)
