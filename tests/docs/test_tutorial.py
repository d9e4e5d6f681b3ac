"""The tutorial's commands run, in its order, and print what it shows."""

import re
import shlex

from markdown_it import MarkdownIt

from tests.support.commands import ROOT

TUTORIAL = ROOT / "docs/tutorial.md"
LEFT_OUT = "..."


def blocks(language):
    tokens = MarkdownIt().parse(TUTORIAL.read_text())
    return [token.content for token in tokens if token.type == "fence" and token.info == language]


def unwrapped(text):
    """Line breaks and padding depend on the terminal's width."""
    return re.sub(r"\s+", " ", text).strip()


def assert_shows(output, shown):
    """Each stretch of `shown` between the marks for what is left out is in `output`, in that order."""
    rest = unwrapped(output)
    for stretch in filter(None, map(unwrapped, shown.split(LEFT_OUT))):
        assert stretch in rest, f"The tutorial shows\n{stretch}\nbut the output is\n{output}"
        rest = rest.partition(stretch)[2]


def test_the_tutorial_leads_from_a_pasted_report_to_an_issue(cli, tmp_path):
    (report,) = blocks("markdown")
    (tmp_path / "pasted.md").write_text(report)

    steps = []
    for block in blocks("console"):
        command, _, shown = block.partition("\n")
        match shlex.split(command):
            case ["$", "mpsrepro", name, *arguments]:
                done = cli(name, *arguments, "--offline")
                assert done.status == (1 if name == "run" else 0), done
                assert_shows(done.stdout + done.stderr, shown)
            case ["$", "cat", name]:
                assert_shows((tmp_path / name).read_text(), shown)
            case _:
                raise AssertionError(f"The test cannot run {command!r}")
        steps.append(name)

    assert steps == ["extract", "run", "reduce", "report", "issue.md"]
