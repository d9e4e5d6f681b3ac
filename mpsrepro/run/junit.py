"""Outcomes as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mpsrepro.common.text import inert
from mpsrepro.data.outcome import Outcome


def junit_xml(outcomes: Sequence[Outcome]) -> bytes:
    """Every failing verdict is a `failure`, with the verdict as its type."""
    counts = Counter(
        "failures" if o.failed else "skipped" if o.verdict == "skip" else "passed" for o in outcomes
    )
    totals = {
        "tests": str(len(outcomes)),
        "failures": str(counts["failures"]),
        "errors": "0",
        "skipped": str(counts["skipped"]),
        "time": f"{sum(outcome.seconds or 0 for outcome in outcomes):.3f}",
    }
    root = Element("testsuites", totals)
    SubElement(root, "testsuite", totals, name="mpsrepro").extend(map(_test_case, outcomes))
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml


def _test_case(outcome: Outcome) -> Element:
    build = inert(f"torch {outcome.build.version or 'unknown'} on {outcome.device or 'unknown'}")
    case = Element("testcase", name=inert(outcome.repro), classname=build, time=f"{outcome.seconds or 0:.3f}")
    message = inert(outcome.message or outcome.verdict)
    if outcome.failed:
        place = [f"line {outcome.line}" if outcome.line else "", outcome.op.name if outcome.op else ""]
        failure = SubElement(case, "failure", type=outcome.verdict, message=message.partition("\n")[0])
        failure.text = "\n".join(filter(None, [inert(", ".join(filter(None, place))), message]))
    elif outcome.verdict == "skip":
        SubElement(case, "skipped", message=message)
    for tag, text in (("system-out", outcome.stdout), ("system-err", outcome.stderr)):
        if text:
            SubElement(case, tag).text = inert(text)
    return case
