"""Turn a thread's fragments into distinct scripts that stand alone, each with the blocks it builds on."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from mpsrepro.targets.issues.fragments import Form, Fragment
from mpsrepro.targets.issues.implied import CUSTOMARY, ECHO, imported, with_imports, with_last_echoed
from mpsrepro.targets.issues.roles import (
    IMPORTS,
    changed_names,
    does_work,
    has_import,
    is_import,
    is_setting,
    only_lists_values,
    only_observes,
)
from mpsrepro.targets.issues.statement import Statement, names_in, unbound_names
from mpsrepro.targets.issues.uncalled import with_calls

DEVICE_NAMES = {"device", "DEVICE", "dev", "mps", "mps_device"}


@dataclass
class LinkedScript:
    fragment: Fragment
    statements: list[Statement]
    problem: str | None
    is_excerpt: bool = False
    """Cut from a program that the report does not hold."""


class Linker:
    def __init__(self, posts: list[list[Fragment]]) -> None:
        self.fragments = [fragment for post in posts for fragment in post]
        self.post_of = {fragment: post for post in posts for fragment in post}
        self.position = {fragment: index for index, fragment in enumerate(self.fragments)}
        self.provides = {fragment: provided_names(fragment) for fragment in self.fragments}
        self.needs = {fragment: unbound_names(fragment.statements) for fragment in self.fragments}
        self.imports = dict(imported(s for fragment in reversed(self.fragments) for s in fragment.statements))
        self.foundations: dict[Fragment, list[Fragment]] = {}
        for fragment in self.fragments:
            self.foundations[fragment] = self.find_foundations(fragment)
            if self.lacks_names(fragment) and not has_import(fragment.statements):
                self.provides[fragment] = set()  # An excerpt would spoil what builds on it.

    def scripts(self) -> list[LinkedScript]:
        """The thread's scripts. A block that only prepares for later ones in its post is part of those."""
        scripts = [script for fragment in self.fragments if (script := self.script(fragment))]
        absorbed = {
            base
            for script in scripts
            if not script.problem
            for base in self.foundations[script.fragment]
            if self.post_of[base] is self.post_of[script.fragment]
            and not demonstration(base, script.fragment)
        }
        return [script for script in scripts if script.fragment not in absorbed]

    def script(self, fragment: Fragment) -> LinkedScript | None:
        if may_be_output(fragment):
            return None
        bases = self.foundations[fragment]
        own = fragment.statements
        if fragment.form is not Form.COMMAND and not has_import(own):  # Typed at a prompt, most likely.
            own = with_last_echoed(own)
        borrowed = [statement for base in bases for statement in preparation(base, fragment)]
        own = with_calls(own)
        statements = with_imports([*borrowed, *own], self.imports)
        if fragment.form is Form.UNMARKED and dict(imported(statements)).keys() <= {"sys"}:
            return None  # Nothing but our own echo ties it to a program.
        if problem := next((f.problem for f in [*bases, fragment] if f.problem), None):
            return LinkedScript(fragment, statements, problem)
        if not is_worth_running(own, fragment.form):
            return None
        return completed(fragment, statements)

    def lacks_names(self, fragment: Fragment) -> bool:
        names = self.needs[fragment] - self.imports.keys() - CUSTOMARY.keys() - DEVICE_NAMES
        return not all(self.provider(name, fragment) for name in names)

    def find_foundations(self, fragment: Fragment) -> list[Fragment]:
        if fragment.form is Form.COMMAND:
            return []
        direct = [base for name in self.needs[fragment] if (base := self.provider(name, fragment))]
        direct += self.preambles(fragment)
        bases = {below for base in direct for below in [*self.foundations.get(base, []), base]} - {fragment}
        here = self.position[fragment]
        return sorted(bases, key=lambda base: (self.position[base] < here, self.position[base]))

    def provider(self, name: str, user: Fragment) -> Fragment | None:
        """The nearest block above that gives the name a value, or else a helper that follows in the post."""
        here = self.position[user]
        if name in self.imports:
            return None
        above = [f for f in reversed(self.fragments[:here]) if name in self.provides[f]]
        below = [f for f in self.post_of[user] if self.position[f] > here and name in self.provides[f]]
        helpers = [f for f in below if not any(map(does_work, f.statements))]
        return min([*above, *helpers], key=may_be_output, default=None)

    def preambles(self, user: Fragment) -> Iterator[Fragment]:
        """Blocks of settings above, such as a default device, hold for code that does not start afresh."""
        above = [f for f in self.post_of[user] if self.position[f] < self.position[user]]
        for fragment in above[-1:] if has_import(user.statements) else above:
            settings = [s for s in fragment.statements if not is_import(s)]
            if settings and all(map(is_setting, settings)) and not fragment.problem:
                yield fragment


def provided_names(fragment: Fragment) -> set[str]:
    return {name for s in fragment.statements for name in s.binds | (changed_names(s) - CUSTOMARY.keys())}


def demonstration(base: Fragment, user: Fragment) -> list[Statement]:
    """The closing statements in which a block shows something, or computes what `user` computes anew."""
    replaced = {name for s in user.statements for name in s.binds} - unbound_names(user.statements)

    def is_spare(statement: Statement) -> bool:
        return only_observes(statement) or (set() < statement.binds <= replaced and does_work(statement))

    closing = list(takewhile(is_spare, reversed(base.statements[1:])))
    return closing if any(map(does_work, closing)) else []


def preparation(base: Fragment, user: Fragment) -> list[Statement]:
    """A block's statements without its demonstration, whose failure would hide what `user` does."""
    return base.statements[: len(base.statements) - len(demonstration(base, user))]


def may_be_output(fragment: Fragment) -> bool:
    return fragment.form is Form.UNMARKED and only_lists_values(fragment.statements)


def is_worth_running(statements: list[Statement], form: Form) -> bool:
    """Whether it does more than ask for the version. In marked code, printing a value is enough."""
    if any(map(does_work, statements)):
        return True
    shows = [s for s in statements if only_observes(s) and s.reads & {"print", "sys"}]
    return form is not Form.UNMARKED and any(not s.reads & {"torch", "platform", "np"} for s in shows)


def completed(fragment: Fragment, statements: list[Statement]) -> LinkedScript:
    missing = set() if "*" in dict(imported(statements)) else unbound_names(statements)
    if missing <= DEVICE_NAMES:
        devices = [Statement(f'{name} = "mps"  # The report does not define it.') for name in sorted(missing)]
        return LinkedScript(fragment, [*devices, *statements], None)
    if missing and not has_import(fragment.statements):
        names = ", ".join(f"`{name}`" for name in sorted(missing))
        return LinkedScript(
            fragment, statements, f"the code uses {names}, which the report never defines", True
        )
    return LinkedScript(fragment, statements, None)


def without_duplicates(scripts: list[LinkedScript]) -> list[LinkedScript]:
    """Keep the first of the scripts that do the same thing.

    A transcript that stops short, as one does at a crash, still repeats its script.
    """
    kept: dict[tuple[str, ...], LinkedScript] = {}
    for script in scripts:
        key = (script.problem or "", *steps(script.statements))
        is_transcript = script.fragment.form is Form.TRANSCRIPT
        if not (is_transcript and any(earlier[: len(key)] == key for earlier in kept)):
            kept.setdefault(key, script)
    return list(kept.values())


def steps(statements: list[Statement]) -> Iterator[str]:
    """What the script does, whatever its layout, its order of imports and its way of showing a value."""
    origins = dict(imported(statements))
    for statement in statements:
        if not statement.nodes:
            yield statement.text
        for node in statement.nodes:
            if not isinstance(node, IMPORTS):
                step = unshown(node)
                names = sorted(names_in(step) & origins.keys())
                yield ast.dump(step) + "".join(origins[n] for n in names if n not in CUSTOMARY)


def unshown(node: ast.stmt) -> ast.AST:
    match node:
        case ast.Expr(ast.Call(function, [value], [])) if ast.unparse(function) in ("print", ECHO):
            return value
        case ast.Expr(value):
            return value
    return node
