"""Run the tests that a snippet only defines: otherwise it would pass without having run.

The lines that run them become part of the script, so whatever is made from it fails under plain `python` too.
"""

import ast
import re
from collections.abc import Iterator
from textwrap import indent

from msgspec.structs import replace

from mpsrepro.data.repro import Repro
from mpsrepro.targets.issues.implied import imported
from mpsrepro.targets.issues.plain_calls import (
    USUAL_ARGUMENTS,
    Function,
    call_of,
    function_calls,
    parameters,
    with_plain_calls,
)
from mpsrepro.targets.issues.roles import called_name, does_work, running_nodes
from mpsrepro.targets.issues.statement import Statement, join_script, split_script

RUNNERS = {"main", "run_tests", "TextTestRunner"}
MAIN_GUARD = re.compile(r"^if __name__ ==", re.MULTILINE)
DEFINITION = re.compile(r"^[ \t]*(async def|def|class) ", re.MULTILINE)
FINDS_BY_NAME = re.compile(r"\b(globals|locals|vars|dir)\(\)|modules\[__name__\]")
"""A script that looks through its own names may call any of them."""
INSTANTIATES = re.compile(r"^instantiate_\w+_tests\(", re.MULTILINE)
"""PyTorch's way to make a class's tests for each device, which runs none of them."""
ON_A_DEVICE = re.compile(r"\b(mps|device)\b")

# Beside xdist, the plugin for reruns opens a socket, which the sandbox denies.
RUN_PYTEST = """
if __name__ == "__main__":
    import pytest

    options = ["-qs", "--runxfail", "--import-mode=importlib", "-o", "addopts=", "-pno:rerunfailures"]
    raise SystemExit(pytest.main([__file__, *options]))
"""
RUN_UNITTEST = """
if __name__ == "__main__":
    import unittest

    unittest.main()
"""
SKIP = 'import unittest\nraise unittest.SkipTest("{}")\n'
# What plain calls cannot stand in for. A report's `skip` or `xfail` only marks its bug, and is stripped.
PYTESTS_OWN = re.compile(
    r"\bpytest\.(fixture|param|skip|importorskip|mark\.(skipif|usefixtures))\b|^(pytestmark\b|@fixture\b)"
    r"|\bindirect=|\bdef setup_(method|class|module|function)\b|^@pytest\..*\n(.+\n)*?class ",
    re.MULTILINE,
)


def with_tests_run(repro: Repro) -> Repro:
    """A script as its author wrote it, and below that the lines that run what it only defines."""
    source = repro.source
    if repro.from_report or not DEFINITION.search(source):
        return repro
    try:
        lines = lines_for(split_script(source))
    except RecursionError:
        return repro
    return replace(repro, source=f"{source.rstrip()}\n\n{lines}") if lines else repro


def lines_for(script: list[Statement]) -> str:
    working = [statement for statement in script if does_work(statement)]
    if any(MAIN_GUARD.search(statement.text) for statement in working):
        return ""
    functions, classes = uncalled(script)
    prefix = prefix_of_tests(script)
    tests = [each for each in functions if each.name.startswith(prefix)]
    text, unusual = join_script(script), unusual_tests(script)
    # A module of helpers holds no repro.
    may_be_repro = prepares(script) and ON_A_DEVICE.search(text) and not (unusual or MAIN_GUARD.search(text))
    others = functions if may_be_repro else []
    calls = function_calls(tests or others, nothing_runs=not working)
    needs_pytest = "pytest" in dict(imported(script)) or (not working and len(calls) < len(tests))
    if (needs_pytest and (tests or classes)) or not set(classes) <= unittests_in(script):
        return RUN_PYTEST
    lines = "".join(f"\n{call}\n" for call in calls.values())
    left = [test for test in tests if test not in calls and test.name.startswith("test_")]
    return lines + lines_for_unusual(script, [*unusual, *left]) + RUN_UNITTEST * bool(classes)


def prepares(script: list[Statement]) -> bool:
    """Whether it does no work but in assignments."""
    return all(isinstance(node, ast.Assign) for each in script if does_work(each) for node in each.nodes)


def prefix_of_tests(script: list[Statement]) -> str:
    """A program may hold a `test()` that it does not use."""
    return "test" if prepares(script) else "test_"


def calls_in(statements: list[Statement]) -> list[ast.Call]:
    return [node for statement in statements for node in statement.walk() if isinstance(node, ast.Call)]


def definitions(node: ast.AST) -> Iterator[Function | ast.ClassDef]:
    """What a statement defines, also under an `if`, a `try` or a `with`."""
    if isinstance(node, Function | ast.ClassDef):
        yield node
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from definitions(child)


def defined_in(statements: list[Statement]) -> list[Function | ast.ClassDef]:
    return [each for statement in statements for node in statement.nodes for each in definitions(node)]


def unused(statements: list[Statement]) -> list[Function | ast.ClassDef]:
    """The definitions that nothing could call. To be in a list that nothing reads is no use."""
    users = [statement for statement in statements if not INSTANTIATES.search(statement.text)]
    lists = dict.fromkeys(filter(only_lists, users))
    used = {name for statement in users if statement not in lists for name in mentions(statement)}
    for statement in reversed(lists):
        used |= mentions(statement) if statement.binds & used else set()
    looks_up = any(FINDS_BY_NAME.search(each.text) and "test" in strings_in(each) for each in users)
    return [] if looks_up else [node for node in defined_in(statements) if node.name not in used]


def only_lists(statement: Statement) -> bool:
    match statement.nodes:
        case [ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name())]:
            return not calls_in([statement])
    return False


def mentions(statement: Statement) -> set[str]:
    own = {symbol.get_name() for symbol in statement.scope.get_symbols() if symbol.is_referenced()}
    return own | statement.reads_later


def strings_in(statement: Statement) -> str:
    return " ".join(str(node.value) for node in statement.walk() if isinstance(node, ast.Constant))


def yields(function: Function) -> bool:
    nodes = (node for statement in function.body for node in running_nodes(statement))
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)


def plain_functions(statements: list[Statement]) -> set[ast.FunctionDef]:
    """Those that are sure to be defined, and whose body a bare call runs."""
    functions = (node for each in statements for node in each.nodes if isinstance(node, ast.FunctionDef))
    return {each for each in functions if not (each.name.startswith("test") and yields(each))}


def unusual_tests(statements: list[Statement]) -> list[Function]:
    """The uncalled tests that are async, are generators, or are defined under a condition."""
    if starts_pytest(statements):
        return []
    prefix, plain = prefix_of_tests(statements), plain_functions(statements)
    tests = [
        each for each in unused(statements) if isinstance(each, Function) and each.name.startswith(prefix)
    ]
    return list({test.name: test for test in tests if test not in plain}.values())


def lines_for_unusual(statements: list[Statement], tests: list[Function]) -> str:
    """Call those that can be called. A file of tests is a skip if one cannot, or if none gets defined."""
    usual = {name: value for name, value in USUAL_ARGUMENTS.items() if name != "self"}
    lines, left = [], []
    for test in tests:
        needs_runner = yields(test) or any("skip" in ast.unparse(each) for each in test.decorator_list)
        if needs_runner or not (call := call_of(test, test.name, usual)):
            left.append(test.name)
        else:
            start = "import asyncio\n" * isinstance(test, ast.AsyncFunctionDef)
            lines.append(f'\nif "{test.name}" in globals():\n{indent(start + call, "    ")}\n')
    defined = {each.name for each in defined_in(statements) if each.name.lower().startswith("test")}
    if tests and prepares(statements) and defined <= {each.name for each in unused(statements)}:
        if left:
            lines.append(f"\n{SKIP.format(f'nothing can call {left[0]}')}")
        elif not any(getattr(node, "name", "") in defined for each in statements for node in each.nodes):
            skip = indent(SKIP.format("its condition left it undefined"), "    ")
            lines.append(f"\nif globals().keys().isdisjoint({sorted(defined)}):\n{skip}")
    return "".join(lines)


def starts_pytest(statements: list[Statement]) -> bool:
    return any(ast.unparse(call.func) == "pytest.main" for call in calls_in(statements))


def uncalled(statements: list[Statement]) -> tuple[list[ast.FunctionDef], list[ast.ClassDef]]:
    """The functions that nothing uses, and the classes of tests that nothing runs."""
    if starts_pytest(statements):
        return [], []
    spare, plain = unused(statements), plain_functions(statements)
    functions = [node for node in spare if isinstance(node, ast.FunctionDef) and node in plain]
    if any(called_name(call) in RUNNERS for call in calls_in(statements)):
        return functions, []
    known = unittests_in(statements)
    classes = [node for node in spare if isinstance(node, ast.ClassDef)]
    return functions, [node for node in classes if node in known or is_suite(node)]


def is_suite(node: ast.ClassDef) -> bool:
    """Not a Lightning module, say, which has a `test_step`."""
    has_tests = any(isinstance(each, ast.FunctionDef) and each.name.startswith("test") for each in node.body)
    return has_tests and any("Test" in name for name in [node.name, *map(ast.unparse, node.bases)])


def unittests_in(statements: list[Statement]) -> set[ast.ClassDef]:
    """The classes that derive from a `TestCase`, directly or through one of their own."""
    found: dict[str, ast.ClassDef] = {}
    for node in (node for node in defined_in(statements) if isinstance(node, ast.ClassDef)):
        if any("TestCase" in base or base in found for base in map(ast.unparse, node.bases)):
            found[node.name] = node
    return set(found.values())


def runner_for(
    statements: list[Statement], functions: list[ast.FunctionDef], classes: list[ast.ClassDef]
) -> str:
    """The lines that start a report's own test runner, if plain calls will not do."""
    tests = [function for function in functions if function.name.startswith("test")]
    text, origins = join_script(statements), dict(imported(statements))
    lacks_arguments = not all(call_of(test, test.name, USUAL_ARGUMENTS) for test in tests)
    if (tests or classes) and (PYTESTS_OWN.search(text) or (lacks_arguments and "pytest" in origins)):
        return RUN_PYTEST
    if classes and INSTANTIATES.search(text):
        return RUN_UNITTEST
    bases = [ast.unparse(base) for node in classes for base in node.bases]
    is_unittest = bases and all("unittest" in origins.get(base, base) for base in bases)
    methods = [each for node in classes for each in node.body if isinstance(each, ast.FunctionDef)]
    is_self_alone = all(len(parameters(each)) == 1 for each in methods if each.name.startswith("test"))
    return RUN_UNITTEST if is_unittest and is_self_alone and not tests else ""


def with_calls(statements: list[Statement]) -> list[Statement]:
    """A report's code, and below it the lines that run what it only defines."""
    functions, classes = uncalled(statements)
    if runner := runner_for(statements, functions, classes):
        return [*statements, Statement(f"\n{runner.rstrip()}")]
    lines = lines_for_unusual(statements, unusual_tests(statements)).rstrip()
    return [*with_plain_calls(statements, functions, classes), *(split_script(lines) if lines else [])]
