import math
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice

import pytest
from msgspec.structs import replace

from mpsrepro.builds.spec import resolve_build
from mpsrepro.common.errors import InputError
from mpsrepro.data.build import Build, Sources
from mpsrepro.data.outcome import Outcome, SavedCall
from mpsrepro.data.repro import Repro
from mpsrepro.data.trial import Options, Reply, Trial
from mpsrepro.probe.protocol.tasks import MemoryDuringRun, RepeatForLeaks
from mpsrepro.session import journal_file
from mpsrepro.session.journal import Journal
from mpsrepro.trial.runner import LocalRunner
from tests.releases.fake_torch import fake_build

TRIAL = Trial(repro=Repro(name="bug.py", source="pass"), build=Build(origin="release", label="2.4.1"))
JOURNAL = Journal(lambda trial: trial.build.label)


@pytest.fixture(autouse=True)
def path(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MPSREPRO_HOME", str(home))
    return home / "journal.sqlite"


class Counting:
    """A runner that reads three trials ahead, as real ones do."""

    def __init__(self, **fields):
        self.fields = {"verdict": "pass"} | fields
        self.ran = 0

    def __call__(self, trials):
        trials = iter(trials)
        while batch := list(islice(trials, 3)):
            for trial in batch:
                self.ran += 1
                yield Reply(Outcome(repro=trial.repro.name, line=trial.repetition, **self.fields))


def runs_needed(*trials, reuse=True, **fields):
    runner = Counting(**fields)
    assert len(list(JOURNAL.run(runner, trials, reuse=reuse))) == len(trials)
    return runner.ran


def repetitions(numbers):
    return (replace(TRIAL, repetition=number) for number in numbers)


def test_known_and_new_outcomes_keep_their_order():
    runs_needed(*repetitions([0, 2, 3, 7, 9]))
    runner = Counting()
    outcomes = JOURNAL.run(runner, repetitions(range(10)), reuse=True)
    assert [reply.outcome.line for reply in outcomes] == list(range(10))
    assert runner.ran == 5


def test_an_endless_stream_of_known_trials_is_not_read_to_its_end():
    runs_needed(TRIAL)
    trials = repetitions(int(position == 0) for position in count())
    with closing(JOURNAL.run(Counting(), trials, reuse=True)) as outcomes:
        assert [reply.outcome.line for reply in islice(outcomes, 3)] == [1, 0, 0]


def test_a_reply_comes_back_whole():
    call = {"op": "aten.abs.default", "args": [2**70], "kwargs": {}, "storages": []}
    outcome = Outcome(
        repro="bug.py", verdict="crash", stdout="\udcff", saved_call=SavedCall(call=call, data=b"\xff")
    )
    sent = Reply(outcome, (MemoryDuringRun([(math.inf, 1, None)]),), {"op": b"\0\xff"})
    list(JOURNAL.run(lambda trials: (sent for _ in trials), [TRIAL], reuse=False))
    assert list(JOURNAL.run(Counting(), [TRIAL], reuse=True)) == [sent]


@pytest.mark.parametrize(
    "change",
    [
        {"repro": replace(TRIAL.repro, source="1")},
        {"repro": replace(TRIAL.repro, args=("-v",))},
        {"repro": replace(TRIAL.repro, files={"x": b"1"})},
        {"build": replace(TRIAL.build, label="2.5.0")},
        {"options": Options(device="cpu")},
        {"options": Options(env={"A": "1"})},
        {"task": RepeatForLeaks()},
        {"series": "rate"},
    ],
)
def test_what_could_change_the_outcome_changes_the_key(change):
    runs_needed(TRIAL)
    assert runs_needed(TRIAL, replace(TRIAL, **change)) == 1


def test_a_setting_counts_and_going_offline_does_not(monkeypatch):
    runs_needed(TRIAL)
    assert runs_needed(replace(TRIAL, options=Options(sources=Sources(offline=True)))) == 0
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    assert runs_needed(TRIAL) == 1


def test_files_beside_the_script_count_if_it_uses_them(write):
    script = write("bug.py", "import helper")
    write("helper.py", "from models.tiny import net; open('weights.bin')")
    trial = replace(TRIAL, repro=Repro(name="bug.py", source=script.read_text(), path=str(script)))
    for name in ("models/tiny.py", "models/layers.py", "weights.bin"):
        for text in ("1", "2"):
            write(name, text)
            assert runs_needed(trial) == 1
    write("issue.md", "a report")
    write("other.py", "unrelated = True")
    assert runs_needed(trial) == 0


def test_a_file_counts_however_deep_it_lies(write):
    script = write("bug.py", "folder = 'q'")
    trial = replace(TRIAL, repro=Repro(name="bug.py", source=script.read_text(), path=str(script)))
    deepest = script.parent
    for _ in range(400):
        (deepest := deepest / "q").mkdir()
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(300)  # a path on macOS is too short to reach the usual limit
    try:
        for text in ("1", "2"):
            (deepest / "weights.bin").write_text(text)
            assert runs_needed(trial) == 1
    finally:
        sys.setrecursionlimit(limit)


def test_a_trusted_program_that_writes_a_file_it_names_is_still_known(write):
    script = write("train.py", "save('checkpoint.pt')")
    repro = Repro(name="train.py", source=script.read_text(), path=str(script))

    def training(trials):
        for _ in trials:
            write("checkpoint.pt", "weights")
            yield Reply(Outcome(repro="train.py", verdict="crash"))

    list(JOURNAL.run(training, [replace(TRIAL, repro=repro, options=Options(trust=True))], reuse=False))
    assert [entry.outcome.verdict for entry in JOURNAL.outcomes(repro)] == ["crash"]


READS = {
    "data/deep/er/a.txt": "open('data' + '/deep/er/a.txt').read()",
    "shard1.bin": "open(f'shard{1}.bin', 'rb').read()",
    "copied.cfg": "open('copied.cfg,'[:-1]).read()",
    "plugin_b.py": "importlib.import_module('plugin_' + 'b')",
    "../elsewhere.json": "pathlib.Path(__file__).parents[1].joinpath('else' + 'where.json').read_text()",
    "optional.ini": "try: open('option' + 'al.ini')\nexcept OSError: pass",
    "fast.so": "try: ctypes.CDLL('./fast' + '.so')\nexcept OSError: pass",
    "images/new.png": "glob.glob('image' + 's/*.png')",
    "native/inner/w.bin": "subprocess.run(['cat', os.path.join('native', 'inner', 'w.bin')])",
}


@pytest.mark.slow
def test_a_run_is_stale_once_a_file_that_it_read_has_changed(write, tmp_path):
    imports = "import ctypes, glob, importlib, os, pathlib, subprocess, torch"
    script = write("project/bug.py", "\n".join([imports, *READS.values(), "open('made', 'w'); open('made')"]))
    for name in {*READS, "images/old.png"} - {"optional.ini", "images/new.png"}:
        write(f"project/{name}", "1")
    repro = Repro(name="bug.py", source=script.read_text(), path=str(script))
    ran = []
    with LocalRunner(jobs=1) as runner:
        build = resolve_build(str(fake_build(tmp_path / "fake")), Sources())
        trial = Trial(repro=repro, build=build, options=Options(watch="off"))
        for name in ["bug.log", "issue.md", *READS, "another.log"]:
            write(f"project/{name}", "2")
            (reply,) = JOURNAL.run(lambda it, name=name: ran.append(name) or runner(it), [trial], reuse=True)
            assert reply.outcome.verdict == "pass", reply.outcome.stderr
    assert ran == ["bug.log", *READS]


def test_no_login_is_stored(path):
    sources = Sources(
        index_url="https://me:swordfish@example.com/simple", repo="https://swordfish@host/a.git"
    )
    runs_needed(replace(TRIAL, options=Options(sources=sources)), stdout='see "http://a"\nor me@example.com')
    assert b"swordfish" not in path.read_bytes()
    assert JOURNAL.outcomes(TRIAL.repro)[0].outcome.stdout == 'see "http://a"\nor me@example.com'


@pytest.mark.parametrize(
    "fields",
    [
        {"verdict": "skip"},
        {"verdict": "crash", "signal": "SIGKILL"},
        {"verdict": "error", "message": "OSError: [Errno 28] No space left on device"},
    ],
)
def test_what_may_be_transient_is_run_again(fields):
    assert [runs_needed(TRIAL, **fields) for _ in range(2)] == [1, 1]


def test_without_reuse_it_runs_and_records():
    runs_needed(replace(TRIAL, options=Options(env={"TOKEN": "secret"})))
    runs_needed(TRIAL)
    assert runs_needed(TRIAL, reuse=False, verdict="crash") == 1
    recorded = JOURNAL.outcomes(replace(TRIAL.repro, name="./bug.py"))
    assert [entry.outcome.verdict for entry in recorded] == ["pass", "crash"]
    assert recorded[0].options.env == {"TOKEN": ""}


def test_the_last_result_is_kept_by_repro_and_device():
    for cases in (1, 2):
        JOURNAL.save_result("sweep", TRIAL.repro, None, {"cases": cases})
    assert JOURNAL.last_result("sweep", TRIAL.repro, None, dict) == {"cases": 2}
    assert JOURNAL.last_result("sweep", TRIAL.repro, "cpu", dict) is None


def test_writers_at_the_same_time_lose_nothing():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: runs_needed(*repetitions(range(start, 40, 4))), range(4)))
    assert runs_needed(*repetitions(range(40))) == 0


def test_the_oldest_entries_make_room(monkeypatch, path):
    monkeypatch.setattr(journal_file, "SIZE_LIMIT", 500_000)
    runs_needed(*repetitions(range(100)), stdout="x" * 10_000)
    assert path.stat().st_size < 550_000
    assert [runs_needed(*repetitions([number])) for number in (99, 0)] == [0, 1]


def test_a_newer_or_damaged_journal_is_refused_and_kept(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer mpsrepro"):
        runs_needed(TRIAL)
    path.write_text("not a database, though long enough to be read as one")
    with pytest.raises(InputError, match="damaged"):
        runs_needed(TRIAL)
    assert path.read_text().startswith("not a database")


def test_a_run_without_teardown_never_answers_for_one_with_it():
    quick = replace(TRIAL, exits_quickly=True)
    assert [runs_needed(each) for each in (quick, quick, TRIAL, TRIAL, quick)] == [1, 0, 1, 0, 0]
