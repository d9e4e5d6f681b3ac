"""`-o FILE`, for the commands that write one."""

import os
from collections.abc import Sequence
from pathlib import Path

from mpsrepro.cli.render.output import check_writable
from mpsrepro.cli.targets import Targets
from mpsrepro.common.errors import InputError
from mpsrepro.data.repro import Repro


def check_output(output: Path, targets: Targets, repros: Sequence[Repro]) -> None:
    inputs = [*targets.names, *targets.args, *(repro.path for repro in repros if repro.path)]
    if output.exists() and any(os.path.exists(name) and output.samefile(name) for name in inputs):
        raise InputError(f"{output} is the input, which is never overwritten: give -o another name")
    check_writable(output)
