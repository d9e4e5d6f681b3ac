"""A bisect over eight real wheels, beside a venv and pip at each step.

The wheels are the installed CPU build of torch, packed again under eight version numbers.
"""

import json
import shutil
import sys
import time
import zipfile
from importlib import metadata

from benchmarks.harness import STARTS, faster

VERSIONS = [f"2.13.{patch}+cpu" for patch in range(8)]
REPRO = "import torch\nassert torch.ones(2).sum() == 2\nassert torch.__version__ < {bad!r}\n"


def beside_pip(bench):
    wheels = [_repack(bench.folder / "wheels", version) for version in VERSIONS]
    first, another = (bench.write(f"from{bad}.py", REPRO.format(bad=f"2.13.{bad}")) for bad in (5, 6))
    loop = _bisect_by_hand(bench, wheels, first)
    for start in STARTS:
        for work, script, goal in (("empty store", first, 3.5), ("another repro", another, 12)):
            flags = ["--wheels", wheels[0].parent, "--stop-at", "release", "--json"]
            ours = bench.mpsrepro("bisect", script, *flags, start=start, store=start)
            assert json.loads(ours.stdout)["after"]["version"] == VERSIONS[int(script.stem[-1])]
            yield faster(f"bisect over 8 wheels, {work}, {start}", ours.seconds, loop, goal)


def _bisect_by_hand(bench, wheels, script):
    seconds = 0.0

    def fails(index):
        nonlocal seconds
        began = time.perf_counter()
        bench.run(sys.executable, "-m", "venv", "venv")
        bench.run("venv/bin/pip", "install", wheels[index])
        verdict = bench.run("sh", "-c", f"venv/bin/python {script.name} || echo fails").stdout
        seconds += time.perf_counter() - began
        shutil.rmtree(bench.folder / "venv")
        return bool(verdict)

    good, bad = 0, len(wheels) - 1
    assert not fails(good) and fails(bad)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return seconds


def _repack(folder, version):
    """The large part is compressed once, and the files that name the version are added to a copy."""
    torch = metadata.distribution("torch")
    tag = torch.read_text("WHEEL").partition("Tag: ")[2].split()[0]
    files = [file for file in torch.files if file.suffix != ".pyc" and file.parts[0] != ".."]
    named = [
        file for file in files if file.parts[0].endswith(".dist-info") or str(file) == "torch/version.py"
    ]
    common = folder.with_name("common.zip")
    if not common.exists():
        folder.mkdir()
        with zipfile.ZipFile(common, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in sorted(set(files) - set(named)):
                archive.write(file.locate(), file)
    wheel = shutil.copy(common, folder / f"torch-{version}-{tag}.whl")
    with zipfile.ZipFile(wheel, "a") as archive:
        for file in named:
            if file.name not in ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json"):
                content = file.read_binary().replace(torch.version.encode(), version.encode())
                archive.writestr(str(file).replace(torch.version, version), content)
        record = f"torch-{version}.dist-info/RECORD"
        archive.writestr(record, "".join(f"{name},,\n" for name in [*archive.namelist(), record]))
    return wheel
