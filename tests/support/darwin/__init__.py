"""Darwin mode: a copy of the package that takes Linux for macOS.

It runs our own macOS paths against an imitation of the system, and shows nothing about a real Mac. It is a
copy because the warden starts with `-I -S`, so no variable or hook of a test reaches it.
"""

import shutil
from pathlib import Path

from tests.support.commands import ROOT, CommandLine

HERE = Path(__file__).parent
METAL_NOISE = "sandbox_extension_issue_file failed for /var/C//com.apple.metalfe: 1 (Operation not permitted)"
TOOLS = {
    "sysctl": 'case "$2" in kern.osproductversion) echo 15.5;; kern.osversion) echo 24F74;; esac',
    "log": 'cat "$(dirname "$0")/denials"',
}


class DarwinCommandLine(CommandLine):
    """Calls `mpsrepro` in Darwin mode. `root` has the copy, the user's folders `C` and `T`, and the tools."""

    def __init__(self, folder, home, root):
        super().__init__(folder, home)
        self.root = root
        probe = shutil.copytree(ROOT / "mpsrepro", root / "package/mpsrepro") / "probe"
        for name in ("sbpl.py", "imitation.py"):
            shutil.copy(HERE / name, probe)
        with (probe / "system.py").open("a") as seam:
            seam.write(f"from .imitation import imitate\nglobals().update(imitate({str(root)!r}))\n")
        for name in ("C", "T", "user"):
            (root / name).mkdir()
        for name, line in TOOLS.items():
            (root / name).write_text(f"#!/bin/sh\n{line}\n")
            (root / name).chmod(0o755)
        (root / "ps").touch()  # it cannot be started, as inside another sandbox

    def environment(self, extra=None):
        ours = {"PYTHONPATH": self.root / "package", "HOME": self.root / "user"}
        ours["PYTHONDONTWRITEBYTECODE"] = ""  # or each process would compile the copy
        return super().environment(ours | (extra or {}))
