"""The verdict of `--leak`, from the readings of `probe/kinds/leak.py`."""

from collections.abc import Sequence

from msgspec import Struct, structs

from mpsrepro.data.outcome import Growth, Outcome
from mpsrepro.probe.protocol.growth import LEAST_PROCESS_BYTES, LEAST_READINGS, steady_growth
from mpsrepro.trial.verdict.watch_log import WatchLog, sent
from mpsrepro.trial.verdict.watched import blamed

_LEAST_BYTES_DURING_A_RUN = 4 << 20
_LEAST_SECONDS = 2.0


class _Repeated(Struct):
    process: int | None
    device: int | None


class _During(Struct):
    readings: list[tuple[float, int | None, int | None]]


def merge_leak(outcome: Outcome, measured: Outcome) -> Outcome:
    """`outcome` is the repro's pass, and `measured` the run that repeated it."""
    repeated = list(sent(measured, "repeated", _Repeated))
    measures = [_across_repetitions(repeated), _during_one_run(measured, len(repeated))]
    known = [growth for growth in measures if growth is not None]
    if leaking := next((growth for growth in known if growth.process or growth.device), None):
        log = WatchLog(measured)
        worst = max(log.found, key=lambda seen: seen.as_finding().count, default=None)
        leak = _leak(outcome, leaking)
        return blamed(leak, worst, worst.as_finding(), log) if worst else leak
    if measured.verdict in ("crash", "memory"):
        note = f"It passed once, and failed after {len(repeated):,} repetitions in one process."
        return structs.replace(measured, coverage=outcome.coverage, notes=(*measured.notes, note), events=())
    if not known:
        why = measured.message or "it is too slow to repeat, and too short to measure alone"
        message = f"the repro passed, but could not be checked for leaks: {why}"
        return structs.replace(outcome, verdict="skip", family="leak-unmeasured", message=message)
    over = f"over {len(repeated):,} repetitions" if known[0].per == "repetition" else "during one long run"
    return structs.replace(
        outcome, growth=known[0], notes=(*outcome.notes, f"No steady growth of memory {over}.")
    )


def _across_repetitions(repeated: list[_Repeated]) -> Growth | None:
    if len(repeated) < LEAST_READINGS:
        return None
    return Growth(
        per="repetition",
        process=_rate([reading.process for reading in repeated], LEAST_PROCESS_BYTES),
        device=_rate([reading.device for reading in repeated], 1),
        repetitions=len(repeated),
    )


def _during_one_run(measured: Outcome, repetitions: int) -> Growth | None:
    readings = next(sent(measured, "during-run", _During), _During([])).readings
    if len(readings) < LEAST_READINGS or readings[-1][0] - readings[0][0] < _LEAST_SECONDS:
        return None
    times, process, device = zip(*readings, strict=True)
    half = len(times) // 2
    per_second = (len(times) - 1 - half) / max(times[-1] - times[half], 1e-3)
    return Growth(
        per="second",
        process=_rate(process, _LEAST_BYTES_DURING_A_RUN, per_second),
        device=_rate(device, _LEAST_BYTES_DURING_A_RUN, per_second),
        repetitions=repetitions,
    )


def _rate(readings: Sequence[int | None], least_total: int, factor: float = 1.0) -> int | None:
    known = [reading for reading in readings if reading is not None]
    return round(steady_growth(known, least_total) * factor) if len(known) == len(readings) else None


def _leak(outcome: Outcome, growth: Growth) -> Outcome:
    parts = (("process memory", growth.process), ("the device's allocator", growth.device))
    said = [
        f"{name} grows by {rate:,} bytes a {growth.per}" if rate else f"{name} is level"
        for name, rate in parts
        if rate is not None
    ]
    return structs.replace(
        outcome,
        verdict="leak",
        failures=1,
        family="leak",
        signature="device memory keeps growing" if growth.device else "process memory keeps growing",
        message="; ".join(said),
        explanation=None if growth.device != 0 else "torch's counters miss this: it is not held by tensors.",
        growth=growth,
    )
