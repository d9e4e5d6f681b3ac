"""A fault on the GPU spoils the runs beside it."""

import threading
from concurrent.futures import ThreadPoolExecutor

from mpsrepro.data.family import Family
from mpsrepro.data.outcome import Outcome
from mpsrepro.data.trial import Reply
from mpsrepro.signatures.recognise import recognise
from mpsrepro.trial.shared_gpu import SharedGpu

REPORT = (
    "Error: command buffer exited with error status.\n\tThe Metal Performance Shaders operations encoded on "
    "it may not have completed.\n\tError: \n\t(null)\n\t{}\n"
)
DISCARDED = REPORT.format(
    "Discarded (victim of GPU error/recovery) (00000005:kIOGPUCommandBufferCallbackErrorInnocentVictim)"
)
PAGE_FAULT = REPORT.format(
    "Caused GPU Address Fault Error (0000000b:kIOGPUCommandBufferCallbackErrorPageFault)"
)


def ended(verdict, family=None):
    return Reply(Outcome(repro="bug.py", verdict=verdict, family=family))


VICTIM, PASS = ended("error", Family.GPU_VICTIM), ended("pass")


def test_a_process_that_also_caused_a_fault_is_no_victim():
    assert recognise(DISCARDED).family == Family.GPU_VICTIM
    assert "Address Fault" in recognise(DISCARDED + PAGE_FAULT).signature


def test_a_victim_is_run_again_once():
    assert SharedGpu(2).run(iter([VICTIM, PASS]).__next__, may_repeat=True) == PASS
    assert SharedGpu(2).run(iter([VICTIM, VICTIM]).__next__, may_repeat=True).outcome.verdict == "skip"
    assert SharedGpu(2).run(iter([VICTIM]).__next__, may_repeat=False).outcome.verdict == "skip"


def test_a_failure_beside_a_fault_is_run_again_with_nothing_beside_it():
    gpu, steps = SharedGpu(3), []
    started, faulted, released = threading.Barrier(2), threading.Event(), threading.Event()

    def spoilt():
        if faulted.is_set():
            steps.append("again")
            return PASS
        started.wait()
        faulted.wait()
        threading.Timer(0.05, released.set).start()
        return ended("mismatch")

    def slow():
        started.wait()
        gpu.run(lambda: ended("error", Family.COMMAND_BUFFER_ERROR), may_repeat=True)
        faulted.set()
        released.wait()
        steps.append("the other ended")
        return PASS

    with ThreadPoolExecutor(2) as threads:
        replies = list(threads.map(lambda process: gpu.run(process, may_repeat=True), [spoilt, slow]))
    assert replies == [PASS, PASS]
    assert steps == ["the other ended", "again"]


def test_a_victim_in_either_run_is_untestable(faulty_build):
    says = f"os.write(2, {DISCARDED.encode()!r})"
    watched = "torch._C._len_torch_dispatch_stack()"
    for line in (says, f"{watched} and {says}"):
        outcome = faulty_build.run(faulty_build.repro(f"import os\ntorch.ones(3, device='mps')\n{line}\n"))
        assert (outcome.verdict, outcome.family) == ("skip", "gpu-victim")
