"""A whole sweep: of the op in which a repro fails, of some ops by name, or of all."""

from collections.abc import Sequence

from msgspec import structs

from mpsrepro.data.build import Build
from mpsrepro.data.repro import Repro
from mpsrepro.failure.find import choose_repro
from mpsrepro.probe.protocol.device_names import ACCELERATORS
from mpsrepro.probe.protocol.tasks import TryDevices
from mpsrepro.session.session import Session, Tester, Untestable
from mpsrepro.sweep.from_repro import sweep_repro
from mpsrepro.sweep.result import Sweep
from mpsrepro.sweep.samples import all_samples, named_samples
from mpsrepro.sweep.sweeper import Sweeper

_CROSSED_WHEN_NAMED = 4


def sweep(session: Session, build: Build, repros: Sequence[Repro] = (), names: Sequence[str] = ()) -> Sweep:
    """With neither repros nor names, it sweeps all that OpInfo has."""
    tester = session.tester(build)
    try:
        if not repros:
            return _sweep_ops(tester, names)
        repro = choose_repro(session, repros, [build])
        found = sweep_repro(tester, repro)
    except Untestable as error:
        return Sweep(
            device=error.outcome.device, build=error.outcome.build, notes=[f"Nothing was swept: {error}"]
        )
    session.journal.save_result("sweep", repro, session.options.device, found)
    return found


def _sweep_ops(tester: Tester, names: Sequence[str]) -> Sweep:
    tester = tester.with_options(device=tester.options.device or _accelerator(tester))
    samples = named_samples(tester, names) if names else all_samples(tester)
    begun = Sweep(device=tester.options.device, build=samples.build, remarks=samples.remarks)
    sweeper = Sweeper(tester, samples.dtypes, begun)
    sweeper.cover(samples.by_op, crossed=_CROSSED_WHEN_NAMED if names else 1)
    return sweeper.conclude()


def _accelerator(tester: Tester) -> str:
    tried, outcome = tester.ask(TryDevices(list(ACCELERATORS)))
    if not (tried.working or tried.broken):
        message = "this build has no accelerator here; --device cpu sweeps the CPU"
        raise Untestable(structs.replace(outcome, verdict="skip", device=None, message=message))
    return [*tried.working, *tried.broken][0]  # a trial on a broken one says what is wrong with it
