"""Whose bug it is, and the workarounds that were tried."""

from collections.abc import Iterator

from rich.text import Text

from mpsrepro.cli.facts import Fact
from mpsrepro.cli.output import plain
from mpsrepro.diagnosis.result import HEADLINES, Diagnosis


def diagnosis_facts(diagnosis: Diagnosis) -> Iterator[Fact]:
    yield "whose bug", Text.assemble((HEADLINES[diagnosis.kind], "bold"), " ", plain(diagnosis.reason))
    for workaround in diagnosis.workarounds:
        yield "workaround", plain(f"{workaround.advice} (tried, and it passes)")
        if workaround.code:
            yield "", plain(workaround.code, "cyan")
