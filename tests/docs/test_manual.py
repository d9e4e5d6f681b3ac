"""The manual's links lead somewhere, its commands are accepted, and those that can run here do."""

import re
import shlex
import shutil

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from mpsrepro.cli.main import COMMANDS, mpsrepro
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A command ends at a remark, which stands two spaces on, or at a redirection.
EXAMPLE = re.compile(r"^\s*(?:\$ )?mpsrepro ([a-z].*?)(?:  .*| [>|#] .*| \\)?$", re.MULTILINE)
RUNNABLE = re.compile(r"list|cache( prune .*)?|(run|reduce|report) (bug\.py|cpu_\w+)( -o \S+| --repeat \d+)?")


def examples():
    for page in PAGES:
        for token in MarkdownIt().parse(page.read_text()):
            if token.type in ("fence", "code_block"):
                yield from EXAMPLE.findall(token.content)


EXAMPLES = sorted(set(examples()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page_and_every_command_is_shown():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in COMMANDS if f"mpsrepro {name}" not in manual] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns(name):
    shown = CliRunner().invoke(mpsrepro, [name, "--help"], terminal_width=78).output
    assert "Usage" in shown
    assert [line for line in shown.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_uses_only_what_its_command_has(example):
    command, words = mpsrepro, shlex.split(example.partition(" -- ")[0])
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words.pop(0))
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
    assert left_over == []


@pytest.mark.parametrize("example", [each for each in EXAMPLES if RUNNABLE.fullmatch(each)])
def test_an_example_that_needs_no_mac_and_no_download_runs(cli, tmp_path, example):
    shutil.copy(ROOT / "repros/cpu_softmax_strided_out.py", tmp_path / "bug.py")
    done = cli(*shlex.split(example))
    assert done.status == (1 if example.startswith("run") else 0), done
    assert done.stdout or "-o" in example
