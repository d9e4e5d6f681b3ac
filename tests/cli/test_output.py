import os
import re
import threading

import pytest

from mpsrepro.cli.render import progress
from mpsrepro.common.progress import Activity
from tests.releases.fake_torch import fake_build, fake_wheel
from tests.support.commands import PROGRESS
from tests.support.index_server import IndexServer


def test_verbose_names_what_is_fetched_and_run_and_no_secret(cli, write, tmp_path):
    write("bug.py", "import os, torch\nassert len(os.environ['HF_TOKEN']) == 12\n")
    with IndexServer(tmp_path / "index") as index:
        fake_wheel(index.releases, "2.9.0")
        url = index.index_url.replace("://", "://someone:swordfish@")
        flags = ["--torch", "2.9.0", "--index-url", url, "--nightly-url", index.nightly_url]
        done = cli("run", "bug.py", "-v", "--json", "--env", "HF_TOKEN=opensesame12", *flags)
    assert done.outcome["verdict"] == "pass"
    assert re.search(r"GET http://\S*127\.0\.0\.1:\d+/simple/torch/", done.stderr)
    assert re.search(r"running \S*uv ", done.stderr)
    assert re.search(r"bug\.py on 2\.9\.0 \(\w+, sandboxed\): pass", done.stderr)
    assert not re.search("swordfish|opensesame", done.stdout + done.stderr)


def test_many_repros_get_a_table_and_then_two_lines_for_each_failure(cli, write, tmp_path):
    write("bugs/asserts.py", "import torch\nprint('chatter')\nassert False, 'too far apart'\n")
    write("bugs/fine.py", "import torch\n")
    write("bugs/raises.py", "import torch\nraise ValueError('no such shape')\n")
    done = cli("run", "bugs", "--torch", fake_build(tmp_path / "fake"), "--offline")
    table, details, advice, totals = done.stdout.strip().split("\n\n")
    assert done.status == 1
    assert [line.split()[:2] for line in table.splitlines()[2:]] == [
        ["bugs/asserts.py", "mismatch"],
        ["bugs/fine.py", "pass"],
        ["bugs/raises.py", "error"],
    ]
    assert details.splitlines() == [
        "mismatch  bugs/asserts.py, line 3",
        "  AssertionError: too far apart",
        "error  bugs/raises.py, line 2",
        "  ValueError: no such shape",
    ]
    assert "mpsrepro bisect bugs/asserts.py" in advice
    assert totals == "1 mismatch, 1 pass, 1 error on torch 2.9.0; no op was compared in 1 of the passes"


@pytest.mark.parametrize("password", ["swordfish", "a b'swordfish", 'a@b "swordfish'])
def test_the_next_command_has_no_password(cli, write, tmp_path, password):
    write("bug.py", "import torch\nassert False\n")
    flags = ["--torch", fake_build(tmp_path / "fake"), "--offline"]
    done = cli("run", "bug.py", *flags, "--index-url", f"http://me:{password}@127.0.0.1:9/simple")
    assert "--index-url http://127.0.0.1:9/simple" in done.stdout
    assert "swordfish" not in done.stdout + done.stderr


@pytest.mark.parametrize("words", [["list"], ["list", "--json"], ["--help"], ["run", "absent.py", "--json"]])
@pytest.mark.parametrize("trouble", ["full", "no reader", "closed"])
def test_output_that_cannot_be_written_is_never_taken_for_a_verdict(cli, words, trouble):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as pipe:
        streams = {"full": {"stdout": full}, "no reader": {"stdout": pipe}}
        process = cli.start(*words, **streams.get(trouble, {"preexec_fn": lambda: os.close(1)}))
        complaint = process.communicate()[1]
    assert process.returncode == (2 if "absent.py" in words and trouble != "closed" else 255)
    assert complaint.count("\n") <= 1


def test_results_are_shown_although_their_file_cannot_be_written(cli, write, tmp_path):
    write("bug.py", "import torch\nassert False, 'too far apart'\n")
    flags = ["--torch", fake_build(tmp_path / "fake"), "--offline", "--junit", "/dev/full"]
    with cli.start("run", "bug.py", *flags) as process:
        shown, complaint = process.communicate()
    assert (process.returncode, "too far apart" in shown) == (255, True)
    assert "cannot write /dev/full: No space left on device" in complaint


def test_without_a_terminal_long_work_writes_plain_lines(monkeypatch):
    lines, written = [], threading.Event()
    monkeypatch.setattr(progress, "_FIRST_PAUSES", (0,))
    shown = progress.LiveProgress()
    shown.note = lambda text: (lines.append(text), written.set())
    shown(Activity(key="run", text="bug.py\non two lines", done=3, total=20))
    with shown:
        assert written.wait(60)
    assert lines == ["[0:00] bug.py on two lines 3/20"]
    assert PROGRESS.fullmatch(f"{lines[0]}\n")
