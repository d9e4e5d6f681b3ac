"""What happens around each op of the watched run."""

from __future__ import annotations

import contextlib
import os
import tempfile
import threading
from typing import Any, Iterator

import torch

from ..compare import check
from ..compare.accumulation import adds_in_any_order
from ..compare.call import Call
from ..compare.memory import (
    Inputs,
    weight,
)
from ..compare.pieces import some_pieces
from ..compare.reference import is_random
from ..compare.tolerance import Override
from ..compare.traits import RELABELS
from ..context import Context
from .call_sites import Places
from .costly_checks import CostlyChecks
from .in_model import ModelPlaces
from .judging import Judging
from .record import Record
from .sampling import Choice, Sampler
from .saving import Held, held_by, indices_of
from .slowness import Slowness
from .unwaited_copies import UnwaitedCopies, is_unwaited_copy

_LARGEST_COMPARED_VIEW = 16 << 20


class _Printing(threading.local):
    active = False


class Watcher:
    skips_routine = True

    def __init__(self, context: Context, *, listen: bool = False, is_exhaustive: bool = False) -> None:
        """With `is_exhaustive` every call is compared, and each `non_blocking` copy is raced on purpose."""
        self._context = context
        self._listens, self._is_exhaustive = listen, is_exhaustive
        self._first_seed = torch.initial_seed()
        self.override = Override(context.request.rtol, context.request.atol)
        self.compares_all = context.request.watch_all or is_exhaustive
        self.places = Places(context)
        self.model = ModelPlaces(self.places)
        self.random_calls = 0
        self.printing = _Printing()
        self.start_afresh()

    def start_afresh(self) -> None:
        """Also in a forked child, where the lock may belong to a thread that is gone."""
        self.record = Record(self._context.channel)
        self._sampler = Sampler(compares_all=self.compares_all)
        self._judging = Judging(self.record, self.model, self.override, self._context.device)
        self.routine: dict[Any, bool] = {}
        """Ops that only relabel memory and are no longer watched, each with whether it counts as a call."""
        self._copies = UnwaitedCopies(self.record, self.override, races_all=self._is_exhaustive)
        self._costly_checks = CostlyChecks(self.record)
        self._slowness = Slowness(self._context.channel)
        self._threads: set[int] = set()
        # One op at a time: else another thread's writes and late errors would be laid to this op.
        self.lock = threading.RLock()

    def ran_routine(self, counts: bool) -> None:
        self.model.notice_routine()
        if counts:
            self.record.sampled_out()

    def run(self, call: Call) -> Any:
        self.model.notice(call)
        self._costly_checks.before(call)
        if _computes_nothing(call) or (self.printing.active and _picks_elements(call)):
            return call.run()
        if _reads_host_number(call) and not self._copies.are_of_interest:
            return call.run()
        if call.backend == "cuda" and torch.cuda.is_current_stream_capturing():
            self.record.not_compared(str(call.op), "was captured in a CUDA graph")
            return call.run()
        if self._copies.under_way and (call.schema.is_view or not check.has_values(call)):
            return call.run()  # watching it would wait for the copies
        # A library's op may wait for another thread.
        with self.lock if check.has_reference(call) else contextlib.nullcontext():
            try:
                if self._copies.are_of_interest:
                    with self.lock:
                        self._copies.before(call)
                ran = self._watch(call)
            finally:
                self.record.back_in_program()
        return ran.outcome()

    @property
    def has_copies_under_way(self) -> bool:
        return bool(self._copies.under_way)

    def before_host_reads(self, tensor: torch.Tensor) -> None:
        """For the ways of reading a CPU tensor that run no op."""
        if self._copies.under_way:
            with self.lock, torch._C.DisableTorchFunction():
                self._copies.before_host_reads([tensor])
                self.record.back_in_program()

    def program_waited(self) -> None:
        self._copies.program_waited()
        self._costly_checks.program_waited()

    def catch_up(self) -> None:
        """Wait until each call that is to be compared has been."""
        self._judging.background.wait()

    def finish(self) -> None:
        self.catch_up()
        with contextlib.suppress(RuntimeError):  # the program has had the device's error already
            self._copies.finish()
        self.record.back_in_program()
        self._slowness.tell()
        self.record.finish()

    def _watch(self, call: Call) -> check.Ran:
        self._notice_chance(call)
        is_view, has_values = call.schema.is_view, check.has_values(call)
        is_under_test = self._judging.is_under_test(call)
        is_work = is_under_test and has_values and not is_view and not self.printing.active
        choice = self._sampler.choose(call, is_work=is_work)
        if choice.extent == "nothing":
            if is_under_test and has_values:
                self.record.sampled_out()
            if call.schema.name in RELABELS and self.skips_routine and self._sampler.is_routine(call.op):
                self.routine[call.op] = has_values
            if is_view and not self._listens:
                return self._view_again(call, choice)
        elif has_values and not (is_view and weight(call.tensors) > _LARGEST_COMPARED_VIEW):
            if choice.is_new_kind and is_under_test:
                self.record.met_new_kind()
            return self._compare(call, choice)
        return self._only_record(
            call, choice, choice.may_make_nan and is_under_test and has_values and not is_view
        )

    def _view_again(self, call: Call, choice: Choice) -> check.Ran:
        """A view of its kind has been made before. It starts no work, so there is nothing to wait for."""
        try:
            return check.Ran(call.run())
        except Exception as error:
            ran = check.Ran(error=error)
        self._announce(call, choice)
        self._judging.error(call, ran)
        return ran

    def _only_record(self, call: Call, choice: Choice, checks_finiteness: bool) -> check.Ran:
        """A call that was not sampled is compared after all if it raises, or makes NaN or infinity."""
        if call.written or choice.has_indices:
            self.record.comparing()  # until the op runs, and again after it, any work on the device is ours
        if self._copies.under_way and is_unwaited_copy(call):
            self._copies.finish(call)
        was_finite = checks_finiteness and self._judging.finiteness.were_finite(call)
        self._announce(call, choice, indices_of(call) if choice.has_indices else (), is_rough=True)
        ran = self._run_announced(call, choice)
        if ran.error is not None:
            self._judging.error(call, ran)
        elif checks_finiteness:
            self.record.comparing()
            self._judging.if_non_finite(call, ran, was_finite)
        return ran

    def _compare(self, call: Call, choice: Choice) -> check.Ran:
        self.record.comparing()
        if is_unwaited_copy(call):
            return self._start_copy(call, choice)
        pieces = []
        if choice.extent != "whole":
            pieces = some_pieces(call, self._sampler.lot, with_ends=choice.extent == "pieces")
        inputs = check.read_sample(call, pieces) if pieces else check.read_inputs(call)
        was_finite = bool(pieces) and self._judging.finiteness.were_finite(call)
        is_later = choice.can_wait and check.can_be_judged_later(call)
        held = held_by(inputs) if isinstance(inputs, Inputs) and not is_later else indices_of(call)
        self._announce(call, choice, held)
        ran = self._run_announced(call, choice, is_read=isinstance(inputs, Inputs))
        self.record.comparing()
        if ran.error is not None:
            self._judging.error(call, ran, inputs)
            return ran
        if pieces:
            self._judging.if_non_finite(call, ran, was_finite)
        if isinstance(inputs, str) or (isinstance(inputs, Inputs) and not is_later):
            self._judging.now(call, inputs, ran, choice.is_thorough)
        else:
            self._judging.apart(call, inputs, ran, is_later=is_later)
        return ran

    def _start_copy(self, call: Call, choice: Choice) -> check.Ran:
        self._judging.finiteness.expect_non_finite()
        self._announce(call, choice)
        ran = self._copies.start(call)
        if ran.error is not None:
            self._judging.error(call, ran)
        return ran

    def _announce(self, call: Call, choice: Choice, pieces: Held = (), *, is_rough: bool = False) -> None:
        if is_rough and not choice.is_new_kind and not self._listens:
            self.record.about_to_repeat(choice.described, *self.model.rough_place(), pieces)
        else:
            self.record.about_to_run(choice.described, self.model.place_of(call), pieces, choice.is_new)
        if call.backend == "cpu":
            return
        self._threads.add(threading.get_ident())
        if len(self._threads) > 1:
            self.record.threads_share_device()
        if choice.makes_wait and not self.printing.active:
            self._slowness.waited(call, self.places.innermost_of_user(self.places.here()))

    def _run_announced(self, call: Call, choice: Choice, *, is_read: bool = False) -> check.Ran:
        if not (is_read or choice.is_new_kind or self._listens):
            return check.run_on_device(call)
        with contextlib.ExitStack() as around:
            if self._listens:
                around.enter_context(self._listening())
            if choice.is_new_kind and call.backend == "mps":
                around.enter_context(self._slowness.hearing_of_fallbacks())
            if is_read and call.backend != "cpu" and not call.schema.is_view:
                return self._costly_checks.run(call, choice.is_thorough)
            return check.run_on_device(call)

    def _notice_chance(self, call: Call) -> None:
        if call.schema.is_seeded and is_random(call):
            self.random_calls += 1
            if torch.initial_seed() == self._first_seed or call.named.get("generator") is not None:
                self.record.unrepeatable("it draws random numbers without torch.manual_seed")
        elif self.record.is_repeatable and _may_vary(call):
            self.record.unrepeatable(f"{call.op} may add in any order")

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        """Metal tells of some errors only on standard error. Asked for when the untouched run had one."""
        with tempfile.TemporaryFile(dir=self._context.channel.folder) as heard:
            original = os.dup(2)
            os.dup2(heard.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(original, 2)
                os.close(original)
            heard.seek(0)
            text = heard.read(1 << 14)
        if text:
            os.write(2, text)
            self.record.wrote(text.decode(errors="replace"))


def _computes_nothing(call: Call) -> bool:
    """On an accelerator even a view or an allocation can fail, so there each one is recorded."""
    is_query = call.schema.namespace != "aten" and not call.tensors
    if call.backend == "meta" or call.schema.namespace == "profiler" or is_query:
        return True
    return call.backend == "cpu" and (call.schema.is_view or not check.has_values(call))


def _reads_host_number(call: Call) -> bool:
    """Adam asks each parameter for its step twice, which can be a fifth of a program's calls."""
    return call.schema.name == "_local_scalar_dense" and call.backend == "cpu"


def _may_vary(call: Call) -> bool:
    return call.backend != "cpu" and ("backward" in call.schema.name or adds_in_any_order(call))


def _picks_elements(call: Call) -> bool:
    """Printing a tensor takes several such calls for each element."""
    return call.schema.is_view or not any(tensor.dim() for tensor in call.tensors)
