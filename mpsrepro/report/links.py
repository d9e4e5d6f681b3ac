"""Addresses on PyTorch's tracker. Nothing here reaches for them."""

import re
import textwrap
from urllib.parse import urlencode

from mpsrepro.data.outcome import Outcome
from mpsrepro.diagnosis.workarounds import short_name
from mpsrepro.probe.devices import kind_of
from mpsrepro.report.privacy import Redactor

_ISSUES = "https://github.com/pytorch/pytorch/issues"
_LONGEST_PHRASE = 120
_VARIABLE_PART = re.compile(r"<\w+>|\bN\b|[\"`:]")


def form_url(title: str) -> str:
    """The form's fields have no ids to fill them by, and `labels` gives a 404 to most people."""
    return f"{_ISSUES}/new?{urlencode({'template': 'bug-report.yml', 'title': title})}"


def duplicates_url(outcome: Outcome, redactor: Redactor) -> str:
    """By the signature's longest stretch that others' logs hold too. A wrong value leaves none in a log."""
    words = ["is:issue", kind_of(outcome.device or "cpu")]
    stretches = _VARIABLE_PART.split(redactor.text(outcome.signature or ""))
    phrase = textwrap.shorten(max(stretches, key=len).strip(" ,.'"), _LONGEST_PHRASE, placeholder="")
    if outcome.verdict in ("crash", "error") and " " in phrase:
        words.append(f'"{phrase}"')
    elif outcome.op:
        words.append(short_name(outcome.op))
    else:
        words.append(phrase)
    return f"{_ISSUES}?{urlencode({'q': ' '.join(words)})}"
