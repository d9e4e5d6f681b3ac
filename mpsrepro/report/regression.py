"""A test for PyTorch's `test_mps.py`, offered only once it has been seen to fail."""

import ast
import re
import textwrap
from collections.abc import Iterator

from msgspec import structs

from mpsrepro.data.outcome import Outcome
from mpsrepro.reduce.lab import Lab
from mpsrepro.report.rate import is_flaky, runs_to_see
from mpsrepro.report.script import ShownScript, clearest_failure
from mpsrepro.report.text.title import topic_words
from mpsrepro.trial.verdict.watched import found_by_watching

_MOST_LINES = 80
# PyTorch's own TestCase needs packages that a build may lack, so this stands in for its comparison.
_HARNESS = """\
import torch

class TestMPS:
    def assertEqual(self, actual, expected, **tolerances):
        torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)

{method}
TestMPS().{name}()
"""


def regression_test(lab: Lab, shown: ShownScript, failure: Outcome) -> str | None:
    """A method of a `TestCaseMPS`, which takes nothing for granted but `torch`."""
    if not shown.stands_alone or found_by_watching(shown.outcome) or failure.verdict == "leak":
        return None
    body = _body(shown)
    if body is None or body.count("\n") > _MOST_LINES:
        return None
    if is_flaky(failure) and not (shown.reduction and shown.reduction.test_body):
        body = f"for _ in range({runs_to_see(failure)}):\n{textwrap.indent(body, '    ')}"
    topic = " ".join(topic_words(shown.outcome, shown)) or "regression"
    name = "_".join(["test", *re.findall(r"[a-z\d]+", topic)])
    method = f"def {name}(self):\n{textwrap.indent(body.rstrip(), '    ')}\n"
    source = _HARNESS.format(method=textwrap.indent(method, "    "), name=name)
    lab.say("running the regression test")
    outcome = clearest_failure(lab, structs.replace(shown.repro, source=source), failure, device=None, env={})
    return method if outcome and not found_by_watching(outcome) else None


def _body(shown: ShownScript) -> str | None:
    reduction = shown.reduction
    if reduction and reduction.test_body and not reduction.files:
        imports = re.findall(r"^(?:import (?!torch$)|from ).*", reduction.script, re.MULTILINE)
        return "\n".join([*imports, reduction.test_body])
    try:
        tree = _AsTest().visit(ast.parse(shown.repro.source))
    except (SyntaxError, RecursionError):  # the build's Python may be newer than ours
        return None
    return "\n".join(ast.unparse(statement) for statement in _statements(tree.body))


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            yield from statement.body
        elif ast.unparse(statement) != "import torch" and not _is_docstring(statement):
            yield statement


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


class _AsTest(ast.NodeTransformer):
    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # it has a `self` of its own

    def visit_Call(self, node: ast.Call) -> ast.AST:
        only_tolerances = {keyword.arg for keyword in node.keywords} <= {"rtol", "atol"}
        if ast.unparse(node.func) == "torch.testing.assert_close" and only_tolerances:
            node.func = ast.Attribute(ast.Name("self"), "assertEqual")
        return node
