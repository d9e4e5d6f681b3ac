"""Call tests and other functions directly, with no test runner."""

import ast
import re
from collections.abc import Iterator

from mpsrepro.targets.issues.roles import called_name, does_work
from mpsrepro.targets.issues.statement import Statement, split_script, unbound_names

CASE = "TestCaseMPS"
# PyTorch's own TestCase needs packages that few environments have, so this stands in for it.
CASE_SOURCE = f'''
class {CASE}(unittest.TestCase):
    def assertEqual(self, a, b, msg=None, *, atol=None, rtol=None, exact_dtype=True, **_):
        """As in PyTorch's test suite: tensors may be on any device, and need only be close."""
        if torch.is_tensor(a) or torch.is_tensor(b) or isinstance(a, float):
            exact_dtype = exact_dtype and torch.is_tensor(a) and torch.is_tensor(b)
            a, b = torch.as_tensor(a).cpu(), torch.as_tensor(b).cpu()
            torch.testing.assert_close(a, b, atol=atol, rtol=rtol, equal_nan=True, check_dtype=exact_dtype)
        elif isinstance(a, (list, tuple)) and isinstance(b, (list, tuple)) and len(a) == len(b):
            for pair in zip(a, b):
                self.assertEqual(*pair, msg, atol=atol, rtol=rtol, exact_dtype=exact_dtype)
        elif hasattr(a, "__array__"):
            self.assertEqual(torch.as_tensor(a), b, msg, atol=atol, rtol=rtol)
        else:
            super().assertEqual(a, b, msg)

    def assertNotEqual(self, a, b, msg=None, **tolerances):
        with self.assertRaises(AssertionError, msg=msg):
            self.assertEqual(a, b, **tolerances)
'''
USUAL_ARGUMENTS = {"self": f"{CASE}()", "device": '"mps"', "dtype": "torch.float32"}
REPRO_NAME = re.compile(r"main|check|(\w+_)?(repro|reproduce|bug|issue)(_\w+)?")

Function = ast.FunctionDef | ast.AsyncFunctionDef
Calls = dict[ast.FunctionDef, str]


def with_plain_calls(
    statements: list[Statement], functions: list[ast.FunctionDef], classes: list[ast.ClassDef]
) -> list[Statement]:
    """A report's tests are often cut from a suite, so they lose their decorators and gain what they lack."""
    calls = function_calls(functions, nothing_runs=not any(map(does_work, statements)))
    helpers = [f.name for f in functions if f not in calls and parameters(f)[:1] == ["self"]]
    lines = [f"{CASE}.{name} = {name}" for name in helpers if calls]
    calls |= {test: call for node in classes for test, call in method_calls(node)}
    if not calls:
        return (
            with_case([Statement(f"self = {CASE}()"), *statements])
            if is_method_body(statements)
            else statements
        )
    definitions = [undecorated(statement, calls) for statement in statements]
    return with_case([*definitions, *split_script("\n".join(["", "", *lines, *calls.values()]))])


def is_method_body(statements: list[Statement]) -> bool:
    """Lines of a test that need nothing of `self` but its assertions."""
    used = [name for statement in statements for name in re.findall(r"\bself\b\.?(\w*)", statement.text)]
    return "self" in unbound_names(statements) and all(name.startswith("assert") for name in used)


def function_calls(functions: list[ast.FunctionDef], *, nothing_runs: bool) -> Calls:
    tests = [function for function in functions if function.name.startswith("test")]
    named = [function for function in functions if REPRO_NAME.fullmatch(function.name)]
    others = named or functions[-1:] * nothing_runs
    tests = tests or [function for function in others if "self" not in parameters(function)]
    return {test: call for test in tests if (call := call_of(test, test.name, USUAL_ARGUMENTS))}


def method_calls(test_class: ast.ClassDef) -> Iterator[tuple[ast.FunctionDef, str]]:
    methods = {node.name: node for node in test_class.body if isinstance(node, ast.FunctionDef)}
    start = f"case = {test_class.name}()\n" + ("case.setUp()\n" if "setUp" in methods else "")
    for name, method in methods.items():
        call = call_of(method, f"{test_class.name}.{name}", USUAL_ARGUMENTS | {"self": "case"})
        if call and name.startswith("test"):
            yield method, start + call


def parameters(function: Function) -> list[str]:
    """The names of its parameters without a default."""
    names = [argument.arg for argument in function.args.args]
    return names[: len(names) - len(function.args.defaults)]


def call_of(test: Function, name: str, usual: dict[str, str]) -> str | None:
    """A call of the test, in loops over what its decorators list. None if an argument is unknown."""
    loops = dict(parametrised(test))
    values = usual | {word: word for targets in loops for word in targets.replace(",", " ").split()}
    if not set(parameters(test)) <= values.keys():
        return None
    lines = [f"for {targets} in {listed}:" for targets, listed in loops.items()]
    arguments = [values[parameter] for parameter in parameters(test)]
    if "device" in [argument.arg for argument in test.args.args[len(arguments) :]]:
        arguments.append(f"device={values['device']}")  # Its default may be the CPU.
    call = f"{name}({', '.join(arguments)})"
    lines.append(f"asyncio.run({call})" if isinstance(test, ast.AsyncFunctionDef) else call)
    return "\n".join("    " * depth + line for depth, line in enumerate(lines))


def parametrised(test: Function) -> Iterator[tuple[str, str]]:
    for decorator in test.decorator_list:
        match decorator:
            case ast.Call(args=[ast.Constant(str(names)), values]) if called_name(decorator) == "parametrize":
                if all(name.strip().isidentifier() for name in names.split(",")):
                    yield names, ast.unparse(values)
            case ast.Call(args=dtypes) if called_name(decorator) in ("dtypes", "dtypesIfMPS"):
                yield "dtype", ast.unparse(ast.List(dtypes))


def undecorated(statement: Statement, calls: Calls) -> Statement:
    """Strip the decorators that skip a test, expect its failure or list its arguments. torch's stay."""
    tests = [node for node in statement.walk() if isinstance(node, ast.FunctionDef) and node in calls]
    theirs = [d for test in tests for d in test.decorator_list if not ast.unparse(d).startswith("torch.")]
    cut = {number for d in theirs for number in range(d.lineno, (d.end_lineno or 0) + 1)}
    lines = enumerate(statement.text.split("\n"), 1)
    return Statement("\n".join(text for number, text in lines if number not in cut))


def with_case(statements: list[Statement]) -> list[Statement]:
    missing = unbound_names(statements) & {CASE, "TestCase"}
    if not missing:
        return statements
    alias = [Statement(f"\nTestCase = {CASE}")] if "TestCase" in missing else []
    return [Statement(f"\n{CASE_SOURCE}\n"), *alias, *statements]
