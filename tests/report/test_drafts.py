"""Reports from real trials, read back as any other report is."""

import re

import pytest
from msgspec import structs

from mpsrepro.common.errors import InputError
from mpsrepro.data.trial import Options
from mpsrepro.report.pipeline import NoFailure
from mpsrepro.sweep.result import Bug, GridRow, Sweep
from mpsrepro.targets.issues.thread import Post, report_repros

CRASH = "x = torch.arange(64, dtype=torch.int32, device='mps').reshape(8, 8)\nx[:, ::2].cumsum(0)\n"
PRINT_ONLY = "print(torch.clamp(torch.randn(4, 5, device='mps').t(), -0.5, 0.5))\n"


def fed_back(desk, report, **options):
    (repro,) = report_repros([Post("issue.md", report.draft.document)])
    assert repro.source == report.evidence.shown.repro.source
    return desk.run(repro, **options)


def test_a_print_only_mismatch_becomes_an_assertion_and_a_test(desk):
    report = desk.report(desk.repro(PRINT_ONLY))
    assert report.draft.title == "[MPS] clamp returns wrong values on a transposed float32 tensor"
    assert report.draft.labels == ["module: mps", "module: correctness (silent)"]
    assert re.findall("^### .*", report.body, re.MULTILINE) == ["### 🐛 Describe the bug", "### Versions"]
    assert "This is not rounding: the values are the right ones, in the wrong places." in report.body
    assert "transposed strides; passes when contiguous" in report.body
    assert "def test_clamp_transposed_float32(self):" in report.body
    assert fed_back(desk, report, watch="off").verdict == "mismatch"
    assert fed_back(desk, report).op.name == "aten.clamp.default"
    whole = desk.report(desk.repro(PRINT_ONLY), reduce=False).body
    assert PRINT_ONLY in whole
    assert "transposed strides; passes when contiguous" in whole


def test_without_reducing_the_script_is_kept_and_gains_a_check_with_its_data_inside(desk):
    repro = desk.repro("print(torch.rand(40, device='mps').erfc())\n")
    report = desk.report(repro, reduce=False, brief=True)
    assert repro.source in report.body
    assert "the relative error reaches 0.01, which is 8" in report.body
    assert not report.evidence.shown.repro.files
    assert fed_back(desk, report, watch="off").verdict == "mismatch"


def test_a_bug_on_the_cpu_is_not_put_down_to_mps(desk):
    repro = desk.repro("""
        out = torch.zeros(4, 10, device="mps")[:, ::2]
        torch._softmax(torch.randn(4, 5, device="mps"), 0, False, out=out)
        torch.mps.synchronize()
    """)
    report = desk.report(repro, Options(device="cpu"), reduce=False, brief=True)
    assert report.draft.title.startswith("[CPU] softmax")
    assert "mps" not in report.evidence.shown.repro.source


def test_a_flaky_bug_has_its_rate(desk):
    repro = desk.repro("x = torch.rand(9)\ntorch.testing.assert_close(x.to('mps').sinc().cpu(), x.sinc())\n")
    report = desk.report(repro, reduce=False, brief=True, tries=100)
    failure = report.case.failure
    # Nine runs in a row fail once in some thousands of times.
    assert 0 < failure.failures < failure.runs
    assert f"it failed in {failure.failures} of {failure.runs} runs" in report.body
    assert "sometimes" in report.draft.title
    assert not report.case.diagnosis.workarounds


def test_arguments_go_into_the_script_and_the_sweep_is_quoted(desk):
    code = "import sys\ntorch.arange(8, dtype=torch.int32, device='mps')[:: int(sys.argv[1])].exp()\n"
    repro = structs.replace(desk.repro(code), args=("2",))
    origin = desk.run(repro)
    grid = (GridRow(op="sin", form="function", dtype="int16", fails=("stepped",), passes=("contiguous",)),)
    bug = Bug(ops=("exp", "sin"), summary="", cases=7, grid=grid, outcome=origin, reduction=None)
    desk.journal.save_result("sweep", repro, None, Sweep(origin=origin, ops=3, cases=1200, bugs=[bug]))
    report = desk.report(repro, reduce=False)
    assert "sys.argv[1:] = ['2']" in report.body
    assert "found the same failure in 7 of them, in `exp`, `sin`." in report.body
    assert "| `sin` | int16 | stepped | contiguous |" in report.body
    assert fed_back(desk, report).op.name == "aten.exp.default"


def test_logs_are_cut_and_the_script_is_not(desk):
    padding = "# a line of the script that takes up room\n" * 1400
    noise = "import sys\nfor stream in sys.stdout, sys.stderr:\n    print('noise\\n' * 9000, file=stream)\n"
    repro = desk.repro(padding + noise + CRASH)
    report = desk.report(repro, reduce=False, brief=True)
    assert len(report.draft.document) < 65_536
    assert repro.source in report.body
    assert "failed assertion `Incompatible element type" in report.body
    with pytest.raises(InputError, match="leaves no room"):
        desk.report(desk.repro(padding * 2 + CRASH), Options(watch="only"), reduce=False, brief=True)


@pytest.mark.parametrize(
    ("code", "words"),
    [("torch.ones(1).double().to('mps')", "A limit of MPS"), ("torch.ones(1, device='mps')[3]", "own fault")],
)
def test_there_is_a_warning_for_what_is_not_pytorchs(desk, code, words):
    (warning,) = desk.report(desk.repro(code), reduce=False, brief=True).case.warnings
    assert words in warning


def test_a_recorded_failure_that_is_gone_gives_no_report(desk, tmp_path):
    (switch := tmp_path / "switch").write_text("on")
    repro = desk.repro(f"assert open({str(switch)!r}).read() == 'off'\n")
    options = Options(allow_read=(str(tmp_path),), watch="only")
    assert desk.run(repro, allow_read=options.allow_read, watch="only").failed
    switch.write_text("off")
    with pytest.raises(NoFailure, match="did not do so again"):
        desk.report(repro, options, reduce=False)
