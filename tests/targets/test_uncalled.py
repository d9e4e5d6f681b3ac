"""Tests that nothing calls, in scripts and in reports: which are run, and what their runners hide."""

import textwrap

import pytest

from mpsrepro.targets.targets import load_targets

ABORTS = 'torch.arange(8, dtype=torch.int32, device="mps")[::2].exp()'
# name: (text, verdict, the line of its failure or the words of its message)
FILES = {
    "bare.py": (f"import torch\ndef test_exp():\n    {ABORTS}", "crash", 3),
    "fixtures.py": (
        """
        import torch
        import pytest
        @pytest.fixture(params=["cpu", "cuda", "mps"])
        def ones(request):
            return torch.ones(2, device=request.param)
        @pytest.mark.parametrize("n", [2, pytest.param(3, marks=pytest.mark.xfail)])
        class TestOnes:
            def test_sum(self, ones, n, tmp_path):
                assert ones.sum() == 2 or ones.is_cpu
                assert n == 2
        """,
        "mismatch",
        10,
    ),
    "suite.py": (
        """
        import unittest, torch
        class Exp(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.x = torch.ones(2, device="mps")
            def testSum(self):
                for n in (2, 3):
                    with self.subTest(n):
                        self.assertEqual(self.x.sum(), n)
        """,
        "mismatch",
        9,
    ),
    "result_ignored.py": (
        """
        import unittest
        class T(unittest.TestCase):
            def test_a(self):
                {}["key"]
        unittest.main(exit=False)
        """,
        "error",
        4,
    ),
    "all_skip.py": (
        """
        import unittest
        @unittest.skip("needs macOS 15")
        class T(unittest.TestCase):
            def test_a(self): ...
        if __name__ == "__main__":
            unittest.main()
        """,
        "skip",
        "every test was skipped: needs macOS 15",
    ),
    "all_skip_in_pytest.py": (
        """
        import pytest
        @pytest.mark.skipif(True, reason="no M3")
        def test_a(): ...
        def test_b(server): ...
        """,
        "skip",
        "every test was skipped: no M3",
    ),
    "plugin_is_denied.py": (  # as pytest-rerunfailures is, beside xdist
        """
        import socket, sys, pytest
        class Plugin:
            def pytest_configure(self): socket.create_server(("127.0.0.1", 0))
        sys.exit(pytest.main([], [Plugin()]))
        """,
        "skip",
        "--allow-network",
    ),
    "some_skip.py": (
        """
        import unittest
        class T(unittest.TestCase):
            def test_a(self): ...
            def test_b(self): self.skipTest("later")
        """,
        "pass",
        "Skipped 1 of 2 tests: later",
    ),
    "async.py": (f"import torch\nasync def test_exp():\n    {ABORTS}", "crash", 3),
    "conditional.py": (f"import torch\nif torch.ones:\n    def test_exp():\n        {ABORTS}", "crash", 4),
    "listed.py": ("def test_a():\n    assert False\nTESTS = [test_a]\nALL = TESTS", "mismatch", 2),
    "idle_main.py": ("def test_a():\n    assert False\nif __name__ == '__main__':\n    pass", "mismatch", 2),
    "undefined.py": ("if False:\n    def test_a(): ...", "skip", "left it undefined"),
    "generator.py": ("def test_a():\n    yield", "skip", "nothing can call test_a"),
    "async.md": ("```python\nimport torch\nasync def test_a():\n    assert False\n```", "mismatch", 3),
    "none_found.py": ("import unittest\nunittest.main()", "skip", "unittest found no tests"),
    "none_collected.py": (
        "import pytest\npytest.main([__file__, '-pno:rerunfailures'])",
        "skip",
        "pytest found no tests",
    ),
    "called_first.py": (
        "import unittest\ndef test_a(): ...\ntest_a()\nunittest.main(exit=False)",
        "pass",
        "",
    ),
    "report.md": (
        f"""
        ```python
        import torch
        @pytest.fixture
        def step():
            return 2
        def test_exp(step):
            {ABORTS}
        ```
        """,
        "crash",
        7,
    ),
    "expects.py": (
        "import torch\nprint('first')\nprint(torch.ones(2, device='mps').sum().item())  # expected: 3.0",
        "pass",
        "",
    ),
}


@pytest.fixture(scope="module")
def outcomes(module_cli, standin):
    for name, (text, *_) in FILES.items():
        (module_cli.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    done = module_cli(
        "run", *FILES, "--torch", standin("unary_abort"), "--json", "--jobs", "1", "--watch-once"
    )
    return dict(zip(FILES, done.json["results"], strict=True))


@pytest.mark.parametrize("name", FILES)
def test_the_verdict_is_that_of_the_tests(outcomes, name):
    (_, verdict, detail), outcome = FILES[name], outcomes[name]
    assert outcome["verdict"] == verdict, outcome["message"]
    if isinstance(detail, int):
        assert outcome["line"] == detail
    else:
        assert detail in " ".join([outcome["message"], *outcome["notes"]])


def test_pytest_does_not_swallow_the_words_of_an_abort(outcomes):
    outcome = outcomes["report.md"]
    assert (outcome["family"], outcome["op"]["name"]) == ("mpsgraph-assert", "aten.exp.default")


def test_an_expectation_has_what_its_line_printed(outcomes):
    assert outcomes["expects.py"]["expectations"] == [{"stated": "3.0", "line": 3, "got": "2.0"}]


@pytest.mark.parametrize(
    ("source", "added"),
    [
        ("def repro():\n    torch.ones(1, device='mps')", "repro()"),
        ("def show(device='cpu'): ...", 'show(device="mps")'),
        ("x = torch.ones(1)\ndef test_a(device): ...", 'test_a("mps")'),
        ("def test_a(tmp_path): ...", "pytest.main"),
        ("class TestA:\n    def test_a(self): ...", "pytest.main"),
        ("class A(TestCase):\n    def test_a(self): ...\ndef test_b(): ...", "test_b()\n\nif __name__"),
        ("x = torch.ones(1)\ndef test(): ...", "test()"),
        ("x = torch.ones(1, device='mps')\ndef check(): ...\ndef spare(): ...", "check()"),
        ("class A(TestCase): ...\nclass B(A):\n    def test_a(self): ...", "unittest.main"),
        ("class A(TestCase): ...\ninstantiate_device_type_tests(A, globals())", "unittest.main"),
        ("x = torch.ones(1, device='mps')\ndef spare(): ...", None),
        ("def clean_up(): ...", None),
        ("def test(): ...\ntorch.ones(1)", None),
        ("def test_on(model): ...\ntorch.ones(1)", None),
        ("def test_a(): ...\ntest_a()", None),
        ("def test_a(): ...\nif __name__ == '__main__':\n    print(1)", "test_a()"),
        ("def test_a(): ...\nif __name__ == '__main__':\n    fire.Fire()", None),
        ("def test_a(): ...\nTESTS = [test_a]\nALL = TESTS\nfor test in ALL: test()", None),
        ("def test_a(): ...\n[f() for name, f in globals().items() if name.startswith('test')]", None),
        ("if torch:\n    def test_a(): ...\n    test_a()", None),
        ("async def test_a(): ...\nasyncio.run(test_a())", None),
        ("def test_a(): yield\nsteps = list(test_a())", None),
        ("def test_batches(): yield\ntorch.ones(1)", None),
        ("if torch:\n    class A(TestCase):\n        def test_a(self): ...", "unittest.main"),
        ("import pytest\ndef test_a(): ...\npytest.main([__file__])", None),
        ("class Model(LightningModule):\n    def test_step(self, batch): ...", None),
        ("def f(): ...\nx = " + "+".join("1" * 600), None),
    ],
)
def test_a_script_keeps_its_lines_and_gains_only_what_runs_its_tests(write, source, added):
    source = f"import torch\n{source}\n"
    (repro,) = load_targets([str(write("bug.py", source))])
    assert repro.source.startswith(source)
    assert added in repro.source.removeprefix(source) if added else repro.source == source


def test_a_script_that_is_given_arguments_runs_as_it_is(write):
    path = write("bug.py", "def test_a(): ...\n")
    assert load_targets([str(path)], args=["-v"])[0].source == path.read_text()


@pytest.mark.parametrize("name", ["bug.py", "bug.txt", "bug.md"])
@pytest.mark.parametrize("prompt", [">>> ", "In [4]: "])
def test_a_transcript_with_no_import_runs_whatever_its_file_is_called(write, name, prompt):
    (repro,) = load_targets([str(write(name, f"{prompt}torch.ones(2).cos()\n"))])
    assert repro.source == "import sys\nimport torch\nsys.displayhook(torch.ones(2).cos())\n"
