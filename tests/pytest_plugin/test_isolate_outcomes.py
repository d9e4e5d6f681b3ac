"""One suite with every kind of test and death, run once."""

import textwrap

import pytest

from tests.support.pytest_runs import SIGNATURE, run_pytest

SUITE = """
import ctypes, logging, os, random, signal, unittest, uuid, warnings
import pytest
from metal import abort
from mpsrepro.pytest_plugin import Crash

@pytest.fixture
def loud():
    print("from the fixture")

@pytest.fixture
def dies_before():
    abort()

@pytest.fixture
def dies_after():
    yield
    abort()

def test_abort(loud):
    print("last words")
    abort()  # the line

def test_segfault(): ctypes.string_at(0)
def test_trap(): os.kill(os.getpid(), 5)
def test_exit_zero(): os._exit(0)
def test_killed(): os.kill(os.getpid(), signal.SIGKILL)
def test_setup(dies_before): pass
def test_teardown(dies_after): pass
def test_under_capfd(capfd): abort()

def test_child_keeps_the_connection():
    if os.fork() == 0:
        signal.pause()
    abort()

def test_assertion(record_property):
    record_property("shape", (2, object))
    logging.warning("logged")
    assert [1, 2] == [1, 3]

def test_fixtures(tmp_path, capsys, monkeypatch):
    print("seen")
    assert capsys.readouterr().out == "seen\\n" and tmp_path.is_dir()

def test_past_capture(capsys):
    with capsys.disabled(): print("straight to the terminal")

def test_skip(): pytest.skip("no device")

@pytest.mark.skipif(True, reason="never")
def test_skipif(): abort()

@pytest.mark.xfail(strict=True, reason="known")
def test_xfail_strict(): abort()

@pytest.mark.xfail(strict=True)
def test_xpass_strict(): pass

@pytest.mark.xfail(False, reason="other Macs only")
def test_xfail_unmet(): abort()

@pytest.mark.xfail(raises=Crash)
def test_raises_crash(): abort()

@pytest.mark.xfail(raises=RuntimeError)
def test_raises_other(): abort()

def test_xfail_added(request):
    request.applymarker(pytest.mark.xfail(reason="late"))
    abort()

def test_warning(): warnings.warn("mind this", DeprecationWarning)

@pytest.mark.filterwarnings("error")
def test_warning_as_error(): warnings.warn("fatal")

@pytest.mark.parametrize("token", [uuid.uuid4().hex])
def test_unique_id(token): pass

@pytest.mark.parametrize("number", [random.random()])
def test_random_id(number): print("got", number)

class TestUnit(unittest.TestCase):
    @classmethod
    def setUpClass(cls): cls.ready = True
    def test_a_abort(self): abort()
    def test_b_after(self): self.assertTrue(self.ready)
    @unittest.expectedFailure
    def test_c_expected(self): abort()
    def test_d_subtest_fails(self):
        with self.subTest(i=1): self.fail()

def test_subtest_fails(subtests):
    with subtests.test(): assert False

def test_subtest_aborts(subtests):
    with subtests.test(): pass
    with subtests.test(): abort()
"""


@pytest.fixture(scope="module")
def run(module_cli):
    (module_cli.folder / "test_suite.py").write_text(textwrap.dedent(SUITE))
    return run_pytest(module_cli, "--mpsrepro-isolate", "-ra")


@pytest.mark.parametrize(
    ("outcome", "names"),
    {
        "passed": "fixtures warning b_after",
        "failed": "abort segfault trap exit_zero killed under_capfd child_keeps_the_connection assertion "
        "xpass_strict xfail_unmet raises_other warning_as_error a_abort d_subtest_fails subtest_fails "
        "subtest_aborts",
        "error": "setup teardown",
        "skipped": "skip skipif",
        "xfailed": "xfail_strict raises_crash xfail_added c_expected",
    }.items(),
)
def test_each_test_has_its_outcome(run, outcome, names):
    found = {name: run.outcome(f"test_{name}") for name in names.split()}
    assert found == dict.fromkeys(names.split(), outcome)
    assert run.status == 1


def test_an_abort_has_its_signature_line_and_output(run):
    line = next(number for number, text in enumerate(SUITE.splitlines(), 1) if "# the line" in text)
    message = run.cases["test_abort"].find("failure").get("message")
    assert "SIGABRT" in message and SIGNATURE in message and f"test_suite.py:{line}" in message
    assert run.cases["test_abort"].find("failure").text.startswith(message)
    assert "from the fixture" in run.xml("test_abort") and "last words" in run.xml("test_abort")


@pytest.mark.parametrize("name", ["under_capfd", "subtest_aborts", "setup", "teardown"])
def test_the_signature_survives_any_capture(run, name):
    assert SIGNATURE in run.xml(f"test_{name}")


def test_other_deaths_are_named_and_do_not_inherit_a_signature(run):
    for name, cause in {"segfault": "SIGSEGV", "exit_zero": "status 0", "killed": "SIGKILL"}.items():
        assert cause in run.xml(f"test_{name}") and SIGNATURE not in run.xml(f"test_{name}")


def test_a_trap_has_its_stack(run):
    assert "SIGTRAP" in run.xml("test_trap") and "in test_trap" in run.xml("test_trap")


def test_an_ordinary_failure_keeps_its_detail(run):
    assert "At index 1 diff: 2 != 3" in run.xml("test_assertion") and "logged" in run.xml("test_assertion")
    assert run.cases["test_assertion"].find("properties/property").get("value").startswith("(2, ")


def test_the_terminal_has_one_summary_with_warnings_and_reasons(run):
    assert run.output.count("test session starts") == 1
    assert run.output.count("DeprecationWarning: mind this") == 1
    assert "test_xfail_strict - known" in run.output and "no device" in run.output
    assert "straight to the terminal" in run.output
    assert "contains 1 failed subtest" in run.output


def test_ids_that_differ_between_processes_are_found(run):
    (unique,) = [name for name in run.cases if name.startswith("test_unique_id")]
    (drawn,) = [name for name in run.cases if name.startswith("test_random_id")]
    assert run.outcome(unique) == run.outcome(drawn) == "passed"
    assert f"got {drawn.partition('[')[2][:-1]}" in run.xml(drawn)
