import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.common.errors import InputError
from mpsrepro.data.build import BuildInfo
from mpsrepro.data.outcome import Machine, Outcome
from mpsrepro.run.baseline import compare_with, read_results

PASS, CRASH, MISMATCH, SKIP = "pass", "import os; os.abort()", "assert False", "import no_such_module"


def mac(chip, version="15.1"):
    return Machine(
        system="macOS", os_version=version, os_build="24B83", arch="arm64", chip=chip, virtual=False
    )


def result(verdict, repro="a.py", version="2.4.1", device="mps", machine=None):
    return Outcome(
        repro=repro, verdict=verdict, device=device, build=BuildInfo(version=version), machine=machine
    )


def statuses(baseline, results):
    return [change.status for change in compare_with(baseline, results).changes]


def save(path, *outcomes):
    path.write_text(json.dumps({"schema": 1, "results": [outcome.to_json() for outcome in outcomes]}))


def test_only_what_is_newly_broken_fails_the_run(cli, write):
    def day(**repros):
        for name, source in repros.items():
            write(f"repros/{name}.py", source)

    day(known=CRASH, mended=CRASH, fine=PASS, lost=CRASH)
    yesterday = cli("run", "repros", "--json", "--no-watch")
    assert yesterday.outcomes["fine"]["machine"].keys() >= {"chip", "os_build", "virtual"}
    write("yesterday.json", yesterday.stdout)

    day(mended=PASS, lost=SKIP)
    calm = cli("run", cli.folder / "repros", "--no-watch", "--baseline", "yesterday.json")
    assert calm.status == 0
    (fixed,) = [line for line in calm.stdout.splitlines() if line.startswith("newly")]
    assert fixed.startswith("newly fixed") and "mended.py" in fixed

    day(fine=MISMATCH)
    alarm = cli("run", "./repros", "--no-watch", "--json", "--baseline", "yesterday.json")
    named = {key: [entry["repro"] for entry in entries] for key, entries in alarm.json["baseline"].items()}
    assert alarm.status == 1 and "newly broken  repros/fine.py" in alarm.stderr
    assert named == {
        "broken": ["repros/fine.py"],
        "fixed": ["repros/mended.py"],
        "known": ["repros/known.py"],
        "untested": ["repros/lost.py"],
        "missing": [],
    }
    assert cli("run", "repros/lost.py", "--no-watch", "--baseline", "yesterday.json").status == 125


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [
        ("crash", "crash", "known"),
        ("mismatch", "crash", "broken"),
        ("skip", "crash", "broken"),
        ("skip", "pass", "passing"),
        ("pass", "skip", "untested"),
        ("timeout", "pass", "fixed"),
    ],
)
def test_verdicts_are_compared_across_builds(before, now, status):
    assert statuses([result(before, version="2.4.1")], [result(now, version="2.5.0")]) == [status]


def test_a_failure_elsewhere_excuses_nothing():
    assert statuses([result("crash", "old/bug.py")], [result("crash", "new/bug.py")]) == ["broken"]
    assert statuses([result("crash", device="cpu")], [result("crash")]) == ["broken"]


def test_yesterdays_nightly_stands_for_todays():
    before = [result("pass", version="dev1"), result("crash", version="2.4.1")]
    now = [result("crash", version="2.4.1"), result("crash", version="dev2")]
    assert statuses(before, now) == ["known", "broken"]


def test_a_mac_is_compared_with_itself_after_an_update():
    before = [result("crash", machine=mac("M1")), result("pass", machine=mac("M4"))]
    now = [result("crash", machine=mac("M4", "15.2")), result("crash", machine=mac("M1", "15.2"))]
    assert statuses(before, now) == ["broken", "known"]


@given(
    st.lists(
        st.builds(
            result,
            st.sampled_from(["pass", "crash", "mismatch", "skip"]),
            st.sampled_from(["a.py", "x/a.py", "/x/a.py", "a", "./a.py"]),
            st.sampled_from(["1", "2", None]),
            machine=st.sampled_from([None, mac("M1"), mac("M2")]),
        )
    )
)
def test_nothing_has_changed_since_the_same_results(results):
    assert not {"broken", "fixed"} & set(statuses(results, results))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_shells_and_editors_save_it(tmp_path, encoding):
    text = '{"results": [{"repro": "é.py", "verdict": "crash", "stdout": null, "new": 1}]}\r\n'
    (tmp_path / "a.json").write_text(text, encoding)
    assert read_results(str(tmp_path / "a.json")) == [Outcome(repro="é.py", verdict="crash")]


@pytest.mark.parametrize(
    ("text", "cause"),
    {
        "": "is empty",
        '{"results": [': "not JSON",
        "[" * 100_000: "not JSON",
        "[]": 'no list of "results"',
        '{"schema": 2, "results": []}': "newer mpsrepro",
        '{"schema": 1, "error": "interrupted"}': "interrupted",
        '{"results": [{"repro": "a", "verdict": "fine"}]}': "result 1 .*verdict",
    }.items(),
    ids=range(7),
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=rf"a\.json.*{cause}"):
        read_results(str(tmp_path / "a.json"))


def test_compare_sets_two_macs_side_by_side(cli):
    m1, m4 = mac("Apple M1"), mac("[red]Apple M4\x1b[2J")
    ours = {"cat": "crash", "clamp": "pass", "exp": "crash", "mine": "pass"}
    theirs = {"cat": "pass", "clamp": "pass", "exp": "skip"}
    save(cli.folder / "a.json", *(result(v, f"repros/{name}.py", machine=m1) for name, v in ours.items()))
    save(cli.folder / "b.json", *(result(v, f"/Users/b/{name}.py", machine=m4) for name, v in theirs.items()))
    shown = cli("compare", "a.json", "b.json")
    assert [line.split() for line in shown.stdout.splitlines() if line.startswith("repros/")] == [
        ["repros/cat.py", "crash", "pass", "differs"],
        ["repros/clamp.py", "pass", "pass"],
        ["repros/exp.py", "crash", "skip"],
        ["repros/mine.py", "pass", "-"],
    ]
    assert "Apple M1, macOS 15.1 (24B83)" in shown.stdout and "[red]Apple M4" in shown.stdout
    assert "\x1b" not in shown.stdout and shown.status == 0
    rows = cli("compare", "a.json", "b.json", "--json").json["repros"]
    assert [row["repro"] for row in rows if row["differs"]] == ["repros/cat.py"]
