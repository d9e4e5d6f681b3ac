"""A title in the tracker's habit, and the labels that a triager would give."""

import re

from mpsrepro.data.outcome import Op, Outcome, TensorLayout
from mpsrepro.diagnosis.other_builds import History
from mpsrepro.diagnosis.result import Diagnosis
from mpsrepro.diagnosis.workarounds import short_name
from mpsrepro.probe.devices import kind_of
from mpsrepro.probe.layouts import view_of
from mpsrepro.reduce.result import Reduction
from mpsrepro.report.calls import telling_calls
from mpsrepro.report.exhibit import Exhibit
from mpsrepro.report.privacy import Redactor

_LONGEST_GIST = 100
_LAYOUTS = {"stepped": "strided", "as_strided": "strided", "offset": "sliced"}
_BY_VERDICT = {"timeout": "hangs", "memory": "runs out of memory", "leak": "leaks memory"}
_BY_FINDING = {
    "shape": "returns the wrong shape",
    "dtype": "returns the wrong dtype",
    "outside": "writes outside its view",
    "input": "changes its input",
    "random": "draws wrong random values",
}


def title_for(outcome: Outcome, exhibit: Exhibit, redactor: Redactor, *, flaky: bool) -> str:
    """Such as `[MPS] cumsum aborts on a strided int32 tensor`."""
    prefix, sometimes = f"[{kind_of(outcome.device or 'cpu').upper()}]", "sometimes " * flaky
    if outcome.op and outcome.family != "float64":
        text = (
            f"{short_name(outcome.op)} {sometimes}{_symptom(outcome)}{_operands(outcome, exhibit.reduction)}"
        )
    elif outcome.verdict == "error":
        text = f"{redactor.text(outcome.signature or 'Error')[:_LONGEST_GIST]}{' (intermittent)' * flaky}"
    else:
        calls = redactor.text(" and ".join(telling_calls(exhibit.repro.source)))
        text = f"A script {f'with {calls} ' * bool(calls)}{sometimes}{_symptom(outcome)}"
        if outcome.verdict == "crash" and outcome.signature not in (None, outcome.signal):
            text += f": {redactor.text(outcome.signature or '')[:_LONGEST_GIST]}"
    return " ".join([prefix, *re.sub(r"[^\w .,:;()'=/+-]|--+", " ", text).split()])


def topic_words(outcome: Outcome, exhibit: Exhibit) -> list[str]:
    """The op, and what is special about its input."""
    if outcome.op is None:
        return telling_calls(exhibit.repro.source)
    return [short_name(outcome.op), *_adjectives(outcome.op, exhibit.reduction)]


def labels_for(outcome: Outcome, diagnosis: Diagnosis, history: History) -> list[str]:
    edges = history.bisect.edges if history.bisect else ()
    labels = {
        f"module: {kind_of(outcome.device or 'cpu')}": True,
        "module: crash": outcome.verdict == "crash",
        "module: correctness (silent)": outcome.verdict == "mismatch",
        "module: memory usage": outcome.verdict in ("leak", "memory"),
        "module: error checking": outcome.verdict == "crash" and diagnosis.kind == "program",
        "module: regression": history.is_regression or any(edge.direction == "regression" for edge in edges),
        "module: third_party": diagnosis.kind == "macos",
    }
    return [label for label, applies in labels.items() if applies]


def _symptom(outcome: Outcome) -> str:
    if outcome.verdict == "crash":
        return {"SIGABRT": "aborts", "SIGSEGV": "segfaults"}.get(outcome.signal or "", "crashes")
    if outcome.verdict == "error":
        if outcome.family == "not-implemented":
            return "is not implemented"
        return f"raises {outcome.exception}" if outcome.exception else "makes the device fail"
    if outcome.op and outcome.findings and outcome.verdict == "mismatch":
        finding = outcome.findings[0]
        has_only_non_finite = 0 < finding.non_finite == finding.count
        plain = "returns NaN or inf" if has_only_non_finite else "returns wrong values"
        return _BY_FINDING.get(finding.kind, plain)
    if outcome.family == "printed":
        return "gives other values unless the device is synchronised"
    return _BY_VERDICT.get(outcome.verdict, "gives a wrong result")


def _operands(outcome: Outcome, reduction: Reduction | None) -> str:
    words = _adjectives(outcome.op, reduction) if outcome.op else []
    if not words or outcome.op is None:
        return ""
    if outcome.family == "not-implemented":
        return f" for {words[-1]}" * ("<dtype>" in (outcome.signature or ""))
    dtypes = list(dict.fromkeys(each.dtype for each in outcome.op.inputs))
    if len(dtypes) == 2 and len(words) == 1:
        return f" on {' and '.join(dtypes)} tensors"
    return f" on {'an' if words[0][0] in 'aeio' else 'a'} {' '.join(words)} tensor"


def _adjectives(op: Op, reduction: Reduction | None) -> list[str]:
    """The layout and dtype of the oddest input. No layout is blamed that was seen not to matter."""
    axes = {condition.axis for condition in reduction.conditions} if reduction else set()
    odd = next(filter(_layout, op.inputs), None)
    if odd and (not axes or "layout" in axes or 0 in odd.shape):
        return [_layout(odd), odd.dtype]
    return [each.dtype for each in op.inputs[:1]]


def _layout(tensor: TensorLayout) -> str:
    if 0 in tensor.shape:
        return "empty"
    traits = () if tensor.stride is None else view_of(tensor.shape, tensor.stride, tensor.offset or 0).traits
    return _LAYOUTS.get(traits[0], traits[0]) if traits else ""
