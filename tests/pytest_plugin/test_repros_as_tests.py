from tests.support.pytest_runs import run_pytest


def test_each_repro_is_a_test_beside_the_usual_ones(cli, write):
    write("test_usual.py", "def test_usual(): pass")
    write("build/repros/fine.py", "import _helper")
    write("build/repros/_helper.py", "")
    write("build/repros/test_abort.py", "import os\nprint('last words', flush=True)\nos.abort()")
    write("build/repros/wrong.py", "assert 1 == 2")
    write("build/repros/needs.py", "import no_such_module")
    write("build/repros/unreadable.py", "def")
    run = run_pytest(cli, "--mpsrepro-repros", "build/repros", "--mpsrepro-isolate")
    assert run.outcomes == {
        "test_usual": "passed",
        "fine": "passed",
        "test_abort": "failed",
        "wrong": "failed",
        "needs": "skipped",
        "unreadable": "skipped",
    }
    assert "crash (SIGABRT) at test_abort.py:3" in run.xml("test_abort") and "last words" in run.xml(
        "test_abort"
    )
    alone = run_pytest(cli, "--mpsrepro-repros", "build/repros", "build/repros/wrong.py")
    assert alone.outcomes == {"wrong": "failed"}


def test_a_folder_that_is_not_there_is_a_usage_error(cli):
    run = run_pytest(cli, "--mpsrepro-repros=nowhere")
    assert run.status == 4 and "nowhere" in run.output and "Traceback" not in run.output
