import re

from tests.releases.fake_torch import fake_build, fake_wheel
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
    assert totals == "1 mismatch, 1 pass, 1 error on torch 2.9.0"
