import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsrepro.signatures.exceptions import describe_exception
from mpsrepro.signatures.recognise import DEVICE_ERROR, recognise
from tests.support.failure_output import OWN, assert_one_signature_a_group, collected

DETAIL = re.compile(r"BuildRoots|/Users/|\.mm|0x\w|\d{3} bytes|\b(?:[su]?i|b?f|float)\d+\b|\n")
FAILURES = [sample for sample in OWN if not sample.harmless]


@pytest.fixture(params=["own", "collected"])
def samples(request):
    return OWN if request.param == "own" else collected() or pytest.skip("no collected samples")


def test_one_failure_has_one_signature(samples):
    assert_one_signature_a_group((s.group, recognise(s.text).signature) for s in samples if not s.harmless)


def test_harmless_diagnostics_are_no_failure(samples):
    assert {recognise(s.text) for s in samples if s.harmless} == {None}


def test_signatures_hold_no_detail(samples):
    signatures = [recognise(s.text).signature for s in samples if not s.harmless]
    assert [signature for signature in signatures if DETAIL.search(signature)] == []


def test_only_the_gpus_own_errors_fail_a_clean_exit(samples):
    for sample in samples:
        from_gpu = sample.family in ("command-buffer-error", "cuda-assert") or sample.group == "gpu memory"
        found = recognise(sample.text)
        assert bool(found and found.device_error) == from_gpu, sample
        assert bool(DEVICE_ERROR.search(sample.text.encode())) == from_gpu, sample


@pytest.mark.parametrize("sample", FAILURES, ids=lambda sample: sample.group)
def test_family_is_named_and_explained(sample):
    found = recognise(sample.text)
    assert found.family == sample.family
    assert found.explanation


def test_message_keeps_the_detail():
    assert recognise(OWN[0].text).message.endswith("expected element type si32 but received f32")


def test_noise_around_a_failure_changes_nothing(samples):
    before = "".join(f"{sample.text}\n" for sample in OWN if sample.harmless) + "Loading:  50%|##  | 1/2 "
    for sample in (sample for sample in samples if not sample.harmless):
        noisy = recognise(f"{before}{sample.text}\nFatal Python error: Aborted\n")
        assert noisy.signature == recognise(sample.text).signature


def test_a_handled_exception_is_not_the_cause_of_a_segfault():
    logged = "RuntimeError: no luck, trying the slow path\n"
    assert recognise(logged).signature == logged.strip()
    assert recognise(logged, "SIGSEGV") is None


def test_a_virtual_gpu_is_told_from_a_full_one():
    def signature(held, wanted):
        held = f"MPS allocated: {held}, other allocations: 0 bytes, max allowed: 9.07 GB"
        text = f"MPS backend out of memory ({held}). Tried to allocate {wanted} on private pool."
        return describe_exception("RuntimeError", text).signature

    assert signature("0 bytes", "256 bytes") != signature("8.89 GB", "256 bytes")
    assert signature("0 bytes", "90.00 GiB") == signature("8.89 GB", "256 bytes")


@pytest.mark.parametrize(
    "piece",
    ["A", "1.", " ", "'/", "[", "error: ", "AError: Warning: ", "Assertion failed: (", "failed assertion `<"],
)
def test_finishes_on_a_flood(piece):
    """A rule that is quadratic would take hours here."""
    flood = piece * (500_000 // len(piece))
    found = recognise(f"{flood}\nfree(): invalid pointer\n")
    assert found.family == "heap-corruption"
    assert recognise(flood) is None or piece.startswith("failed assertion")
    assert len(describe_exception("RuntimeError", flood).signature) <= 240


@given(st.sampled_from(FAILURES), st.integers(0, 400), st.text())
def test_a_signature_is_one_printable_line_whatever_is_spliced_in(sample, position, junk):
    found = recognise(sample.text[:position] + junk + sample.text[position:])
    assert found is None or (found.signature and found.signature.isprintable())
