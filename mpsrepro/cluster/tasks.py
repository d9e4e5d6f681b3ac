"""The functions that a controller calls on workers. dask sends them by name."""

import asyncio
from typing import Any

from distributed import Reschedule, get_worker
from distributed.core import Status
from distributed.utils import sync

from mpsrepro.builds.provider import Provider
from mpsrepro.cluster.host import Abandoned
from mpsrepro.cluster.job import Job
from mpsrepro.cluster.unpacking import with_our_sources
from mpsrepro.data.codec import decode, encode
from mpsrepro.data.trial import Trial


def run_job(trial: str, job: str) -> str:
    worker: Any = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def fetch(digest: str, offset: int) -> bytes:
        return bytes(sync(worker.loop, worker.scheduler.store_read, digest=digest, offset=offset))

    def is_wanted() -> bool:
        return bool(worker.status == Status.running and task.state != "cancelled")

    try:
        return encode(worker.trial_host.carry_out(decode(trial, Trial), decode(job, Job), fetch, is_wanted))
    except Abandoned:
        raise Reschedule from None


async def identify(question: str) -> str:
    """In a thread, so that heartbeats go on."""
    trial = with_our_sources(decode(question, Trial))
    with Provider() as provider:
        return await asyncio.to_thread(
            provider.identity, trial.build, trial.requirements, trial.options.sources
        )
