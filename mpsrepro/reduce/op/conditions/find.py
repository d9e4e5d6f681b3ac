"""Vary a failing script, fit rules to what fails and what passes, and test those rules on new cases."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

from mpsrepro.opcall.script import Script
from mpsrepro.reduce.op.conditions import sizes, variants
from mpsrepro.reduce.op.conditions.experiment import Case, Change, Experiment
from mpsrepro.reduce.op.conditions.facts import facts_of
from mpsrepro.reduce.op.conditions.fit import fit
from mpsrepro.reduce.op.conditions.words import condition_of
from mpsrepro.reduce.op.oracle import OpOracle
from mpsrepro.reduce.result import Axis, Condition, Variants
from mpsrepro.reduce.rule import Facts, Rule

_Vary = Callable[[Experiment, Script], Iterator[Case]]

_OF_TENSORS: tuple[_Vary, ...] = (variants.of_values, variants.of_dtypes, variants.of_sharing)
_OF_THE_CALL: tuple[_Vary, ...] = (variants.of_arguments, variants.of_gradients)
_OF_SHAPES: tuple[_Vary, ...] = (sizes.of_sizes, sizes.of_dimensions, sizes.of_ranks)
_COMBINED = (*_OF_THE_CALL, variants.of_dtypes, sizes.of_sizes, variants.of_layouts)
"""In this order, each can follow the others."""
_COMBINATIONS = 3
_ROOMY_ELEMENTS = 1 << 14


class Found(NamedTuple):
    conditions: tuple[Condition, ...]
    variants: Variants


def find_conditions(oracle: OpOracle, script: Script, also_failing: Sequence[Script] = ()) -> Found:
    """`also_failing` are scripts that were seen to fail, such as the one that this was shrunk from."""
    experiment = Experiment(oracle, script)
    history = list(_history(oracle, script))  # first, since the oracle's time may run out
    varies = [*_OF_TENSORS, variants.of_layouts]
    if experiment.is_one_call:
        varies += [*_OF_THE_CALL, *(() if script.is_aliased else _OF_SHAPES)]
    cases = {vary: list(vary(experiment, script)) for vary in varies}
    results = _Results([script, *also_failing])
    results.add([case for each in cases.values() for case in each])
    if experiment.is_one_call:
        results.add([case for each in also_failing for case in variants.of_defaults(experiment, each)])
        results.add(experiment.run(_with_room(script, cases, results.rules())))
        results.add(experiment.run(_on_both_sides(cases, results.rules())))
    rules = results.rules()
    conditions = [results.condition(rule, rules) for rule in rules]
    unexplained = [each for each in results.passing if not _broken(rules, facts_of(each))]
    if smaller := [each for each in unexplained if _elements(each) < _elements(script)]:
        conditions.append(
            Condition(axis="size", needs="sizes as large as these", otherwise="with smaller ones")
        )
    conditions += history
    counts = Variants(
        failed=len(results.failing), passed=len(results.passing), unexplained=len(unexplained) - len(smaller)
    )
    return Found(tuple(sorted(conditions, key=lambda each: get_args(Axis).index(each.axis))), counts)


class _Results:
    def __init__(self, failing: list[Script]) -> None:
        self.failing, self.passing = failing, list[Script]()

    def add(self, cases: Sequence[Case]) -> None:
        self.failing += [case.script for case in cases if case.result == "shown"]
        self.passing += [case.script for case in cases if case.result == "absent"]

    def rules(self) -> list[Rule]:
        return fit(list(map(facts_of, self.failing)), list(map(facts_of, self.passing)))

    def condition(self, rule: Rule, among: Sequence[Rule]) -> Condition:
        own = [facts for facts in map(facts_of, self.passing) if _broken(among, facts) == [rule]]
        return condition_of(rule, self.failing[0], list(map(facts_of, self.failing)), own)


def _broken(rules: Sequence[Rule], facts: Facts) -> list[Rule]:
    return [rule for rule in rules if not rule.holds(facts)]


def _elements(script: Script) -> int:
    return sum(operand.size for operand in script.operands)


def _with_room(script: Script, cases: dict[_Vary, list[Case]], rules: Sequence[Rule]) -> Iterator[Change]:
    """An argument may pass only because it reaches past a tiny tensor, so it is tried on a larger one."""
    on_values = [[rule] for rule in rules if rule.property == "value"]
    if not on_values:
        return
    growth: list[Change] = []
    harmless = [case for case in cases.get(sizes.of_sizes, ()) if case.result == "shown"]
    for case in sorted(harmless, key=lambda each: -_elements(each.script)):
        grown = case.change(script)
        if _elements(script) < _elements(grown) <= _ROOMY_ELEMENTS:
            growth.append(case.change)
            script = grown
    for case in cases[variants.of_arguments] if growth else ():
        if case.result == "absent" and _broken(rules, facts_of(case.script)) in on_values:
            yield partial(_in_turn, [case.change, *growth])


def _on_both_sides(cases: dict[_Vary, list[Case]], rules: Sequence[Rule]) -> Iterator[Change]:
    """Many changes at once that should not matter, alone and with one that breaks a rule."""
    choose, order = random.Random(0).choice, dict.fromkeys([*_COMBINED, *cases])
    harmless = {
        vary: [each.change for each in cases.get(vary, ()) if each.result == "shown"] for vary in _COMBINED
    }

    def some_harmless() -> dict[_Vary, Change]:
        return {vary: choose(changes) for vary, changes in harmless.items() if changes}

    for _ in range(_COMBINATIONS):
        yield partial(_in_turn, list(some_harmless().values()))
    for rule in rules:
        breaking = [
            (vary, case.change)
            for vary, each in cases.items()
            for case in each
            if case.result == "absent" and _broken(rules, facts_of(case.script)) == [rule]
        ]
        for _ in range(_COMBINATIONS if breaking else 0):
            vary, change = choose(breaking)
            changes = some_harmless()
            if vary not in _COMBINED:  # it counts on the script's own rank
                changes.pop(variants.of_layouts, None)
                changes.pop(sizes.of_sizes, None)
            changes[vary] = change
            yield partial(_in_turn, [changes[each] for each in order if each in changes])


def _in_turn(changes: Sequence[Change], script: Script) -> Script:
    for change in changes:
        script = change(script)
    return script


def _history(oracle: OpOracle, script: Script) -> Iterator[Condition]:
    if earlier := len(script.calls) - 1:
        needs = "the call before it" if earlier == 1 else f"the {earlier} calls before it"
        if oracle.first_failing([script.but(calls=script.calls[-1:])], isolated=True) is None:
            yield Condition(axis="history", needs=needs, otherwise="alone")
    if script.repeats > 1:
        yield Condition(axis="chance", needs="many calls", otherwise="now and then")
