"""A script for a build's own Python, 3.8 or later: `precompile.py POOL FOLDER...`.

It gives each source file its bytecode as a hard link into a pool that is keyed by content, and compiles
only what the pool lacks. Most files are the same from one nightly to the next.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import py_compile
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

# Bytecode names its source's time, so equal sources need equal times. An edited file is still noticed.
SOURCE_TIME = 1_600_000_000
SELDOM_IMPORTED = (
    "/__pycache__",
    "/tests",
    "/torch/include",
    "/torch/testing/_internal",
    "/torch/_inductor/codegen",
    "/torch/_inductor/fx_passes",
    "/torch/_inductor/kernel",
)
WORTH_MORE_PROCESSES = 50


def sources_in(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not os.path.join(parent, name).endswith(SELDOM_IMPORTED)]
        yield from (os.path.join(parent, name) for name in names if name.endswith(".py"))


def pooled_name(source: str, pool: str) -> str:
    with open(source, "rb") as file:
        return os.path.join(pool, hashlib.sha256(file.read()).hexdigest()[:32] + ".pyc")


def compile_into(pooled: str, source: str) -> None:
    with suppress(py_compile.PyCompileError):  # Packages hold templates, and code for other Pythons.
        py_compile.compile(
            source, pooled, doraise=True, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP
        )


def main(pools: str, folders: list[str]) -> None:
    pool = os.path.join(pools, importlib.util.MAGIC_NUMBER.hex())
    pooled = {source: pooled_name(source, pool) for folder in folders for source in sources_in(folder)}
    for source in pooled:
        os.utime(source, (SOURCE_TIME, SOURCE_TIME))
    missing = {name: source for source, name in pooled.items() if not os.path.exists(name)}
    if len(missing) < WORTH_MORE_PROCESSES:
        list(map(compile_into, missing, missing.values()))
    else:
        with ProcessPoolExecutor() as processes:
            list(processes.map(compile_into, missing, missing.values(), chunksize=16))
    for source, name in pooled.items():
        cached = importlib.util.cache_from_source(source)
        with suppress(OSError):
            os.makedirs(os.path.dirname(cached), exist_ok=True)
            os.link(name, cached)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
