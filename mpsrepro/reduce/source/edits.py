"""An edit of a syntax tree, and the ways to find things in one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import libcst as cst

Edit = Mapping[Any, cst.CSTNode | Sequence[cst.BaseStatement]]
"""What takes the place of each node. A statement can give way to any number of them."""

N = TypeVar("N", bound=cst.CSTNode)


def edited(tree: N, edit: Edit) -> N:
    changed = tree.visit(_Editor(edit))
    assert isinstance(changed, type(tree))
    return changed


class _Editor(cst.CSTTransformer):
    def __init__(self, edit: Edit) -> None:
        self._edit = edit

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node not in self._edit

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        new = self._edit.get(original_node, updated_node)
        return new if isinstance(new, cst.CSTNode) else cst.FlattenSentinel(new)


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(node.children)


def find(tree: cst.CSTNode, kind: type[N]) -> list[N]:
    return [node for node in walk(tree) if isinstance(node, kind)]


def blocks(module: cst.Module) -> list[Sequence[cst.BaseStatement]]:
    return [module.body, *(block.body for block in find(module, cst.IndentedBlock))]


def statements_of(suite: cst.BaseSuite) -> Sequence[cst.BaseStatement]:
    if isinstance(suite, cst.SimpleStatementSuite):
        return [cst.SimpleStatementLine(suite.body)]
    assert isinstance(suite, cst.IndentedBlock)
    return suite.body


def assignment(target: cst.BaseAssignTargetExpression, value: cst.BaseExpression) -> cst.BaseStatement:
    return cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(target)], value)])


def variables(tree: cst.CSTNode, name: str) -> list[cst.Name]:
    """Where a name stands for a variable, and not for an attribute or a keyword."""
    nodes = list(walk(tree))
    labels = {node.attr for node in nodes if isinstance(node, cst.Attribute)}
    labels |= {node.keyword for node in nodes if isinstance(node, cst.Arg) and node.keyword}
    return [
        node for node in nodes if isinstance(node, cst.Name) and node.value == name and node not in labels
    ]
