"""The ways to make a script smaller. Each pass lists edits, the boldest first, sound or not."""

from collections.abc import Callable, Iterator, Sequence

import libcst as cst
import libcst.matchers as m

from mpsrepro.reduce.chunks import chunks
from mpsrepro.reduce.source.edits import Edit, assignment, blocks, find, statements_of, variables, walk

Pass = Callable[[cst.Module], Iterator[Edit]]

_ASSIGNMENT = m.SimpleStatementLine([m.Assign(targets=[m.AssignTarget(m.Name())])])
_NEEDS_NO_BRACKETS = (
    cst.Name,
    cst.Attribute,
    cst.Call,
    cst.Subscript,
    cst.BaseNumber,
    cst.BaseString,
    cst.List,
)


def delete_statements(module: cst.Module) -> Iterator[Edit]:
    for block in blocks(module):
        yield from (dict.fromkeys(block[start:end], ()) for start, end in chunks(len(block)))


def unwrap_blocks(module: cst.Module) -> Iterator[Edit]:
    for statement in (statement for block in blocks(module) for statement in block):
        if isinstance(statement, cst.If | cst.With | cst.Try | cst.For | cst.While):
            body = statements_of(statement.body)
            yield {statement: body}
            if isinstance(statement, cst.For):
                yield from (
                    {statement: [assignment(statement.target, each), *body]}
                    for each in _items(statement.iter)
                )
            if isinstance(otherwise := getattr(statement, "orelse", None), cst.Else | cst.If):
                yield {
                    statement: [otherwise] if isinstance(otherwise, cst.If) else statements_of(otherwise.body)
                }
                yield {statement: statement.with_changes(orelse=None)}


def inline_functions(module: cst.Module) -> Iterator[Edit]:
    """A function's body in place of the one statement that calls it."""
    lines = find(module, cst.SimpleStatementLine)
    for function in find(module, cst.FunctionDef):
        called = m.Call(m.Name(function.name.value))
        callers = [line for line in lines if m.matches(line.body[0], m.Expr(called) | m.Assign(value=called))]
        if len(callers) == 1:
            yield {function: (), callers[0]: list(_inlined(function, callers[0].body[0]))}


def inline_variables(module: cst.Module) -> Iterator[Edit]:
    """A value in place of the uses that follow it, up to the next assignment."""
    for block in blocks(module):
        for index, line in enumerate(block):
            if m.matches(line, _ASSIGNMENT):
                assign = find(line, cst.Assign)[0]
                uses = _uses(cst.ensure_type(assign.targets[0].target, cst.Name).value, block[index + 1 :])
                if uses:
                    yield {line: (), **dict.fromkeys(uses, _bracketed(assign.value))}
                yield {assign: cst.Expr(assign.value)}


def simplify_expressions(module: cst.Module) -> Iterator[Edit]:
    """A part in place of the whole, or the whole without one of its parts."""
    for node in walk(module):
        yield from ({node: _bracketed(part)} for part in _parts(node))
        for field in ("args", "elements", "names", "decorators"):
            items = getattr(node, field, None)
            if isinstance(items, Sequence) and len(items) > (field == "names"):
                for index in reversed(range(len(items))):
                    yield {node: node.with_changes(**{field: _without(items, index)})}


def shrink_numbers(module: cst.Module) -> Iterator[Edit]:
    """All that are equal at once, since sizes must agree, and then each by itself."""
    numbers = find(module, cst.Integer)
    for value in sorted({number.evaluated_value for number in numbers}, reverse=True):
        equal = [number for number in numbers if number.evaluated_value == value]
        for group in [equal, *([number] for number in equal if len(equal) > 1)]:
            for smaller in dict.fromkeys([1, 2, value // 8, value // 2]):
                if 0 < smaller < value:
                    yield dict.fromkeys(group, cst.Integer(str(smaller)))


def _items(iterable: cst.BaseExpression) -> Iterator[cst.BaseExpression]:
    if isinstance(iterable, cst.List | cst.Tuple):
        yield from (element.value for element in iterable.elements)
    elif m.matches(iterable, m.Call(m.Name("range"))):
        yield cst.Integer("0")
    else:
        yield cst.Call(
            cst.Name("next"), [cst.Arg(cst.Call(cst.Name("iter"), [cst.Arg(_bracketed(iterable))]))]
        )


def _inlined(function: cst.FunctionDef, caller: cst.BaseSmallStatement) -> Iterator[cst.BaseStatement]:
    call, parameters = find(caller, cst.Call)[0], function.params.params
    values = {parameter.name.value: parameter.default for parameter in parameters}
    for parameter, argument in zip(parameters, call.args, strict=False):
        values[(argument.keyword or parameter.name).value] = argument.value
    for name, value in values.items():
        if value is not None and not m.matches(value, m.Name(name)):
            yield assignment(cst.Name(name), value)
    *body, last = statements_of(function.body)
    yield from body
    if m.matches(last, m.SimpleStatementLine([m.Return(value=~m.MatchIfTrue(lambda value: value is None))])):
        yield cst.SimpleStatementLine([caller.with_changes(value=find(last, cst.Return)[0].value)])
    else:
        yield last


def _uses(name: str, statements: Sequence[cst.BaseStatement]) -> list[cst.Name]:
    uses: list[cst.Name] = []
    for statement in statements:
        targets = {each.target for each in find(statement, cst.AssignTarget)}
        found = variables(statement, name)
        uses += [use for use in found if use not in targets]
        if targets.intersection(found):
            break
    return uses


def _parts(node: cst.CSTNode) -> Iterator[cst.BaseExpression]:
    match node:
        case cst.Call(func=function, args=arguments):
            if isinstance(function, cst.Attribute):
                yield function.value
            yield from (argument.value for argument in arguments[:1])
        case cst.BinaryOperation(left=left, right=right) | cst.BooleanOperation(left=left, right=right):
            yield from (left, right)
        case cst.IfExp(body=body, orelse=otherwise):
            yield from (body, otherwise)
        case cst.Subscript(value=value) | cst.UnaryOperation(expression=value):
            yield value


def _without(items: Sequence[cst.CSTNode], index: int) -> list[cst.CSTNode]:
    rest = [*items[:index], *items[index + 1 :]]
    if rest and hasattr(rest[-1], "comma"):
        rest[-1] = rest[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    return rest


def _bracketed(value: cst.BaseExpression) -> cst.BaseExpression:
    if value.lpar or isinstance(value, _NEEDS_NO_BRACKETS):
        return value
    return value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


PASSES: tuple[Pass, ...] = (
    delete_statements,
    unwrap_blocks,
    inline_functions,
    simplify_expressions,
    inline_variables,
    shrink_numbers,
)
