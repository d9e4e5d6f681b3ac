"""Write `0.1.0/` by running that release: `python -m tests.releases.take_snapshots`.

What is there is a promise. Run this to record more of the release, and never to make a test pass.
"""

import inspect
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.releases.fake_torch import fake_build
from tests.releases.release import SNAPSHOTS, WRONG_VALUES, Project, flags_of, key_paths
from tests.standin_mps.standin import make_env
from tests.support.commands import ROOT

MACHINE = {"os_version": "1", "os_build": "1", "chip": "chip"}


def main(root):
    project = Project(root)
    then = project.then
    code = f"import click, json\nfrom mpsrepro.cli.main import mpsrepro\n{inspect.getsource(flags_of)}"
    save("flags.json", project.python_then(code + "print(json.dumps(flags_of(mpsrepro)))").json)

    (project.folder / "baseline.json").write_text(then(*project.run).stdout)
    faulty = make_env(root / "faulty", ["clamp_strided"])
    printed = {
        "run --baseline": then(*project.run, "--baseline", "baseline.json").json,
        "bisect": then(*project.bisect).json,
        "reduce": then(*project.reduce).json,
        "report": then(*project.report).json,
        "sweep": then(*project.sweep).json,
        "run": then("run", "-c", WRONG_VALUES, "--torch", faulty, "--offline", "--json").json,
        "doctor": then("doctor", "--torch", fake_build(root / "fake"), "--offline", "--json").json,
        **project.quick_commands(then),
    }
    save("json_keys.json", {command: sorted(key_paths(document)) for command, document in printed.items()})
    dump_journal(project, printed["run"]["results"][0]["machine"])


def save(name, value):
    (SNAPSHOTS / name).write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")


def dump_journal(project, machine):
    """The saved answers, and of `bug.py` one run that failed and one that passed."""
    kept = """repro IS NULL OR rowid IN (
        SELECT min(rowid) FROM entries WHERE kind = 'run' AND body ->> '$.outcome.repro' = 'bug.py'
        GROUP BY body ->> '$.outcome.verdict' HAVING reusable)"""
    with closing(sqlite3.connect(project.home / "journal.sqlite")) as journal:
        journal.execute(f"DELETE FROM entries WHERE NOT ({kept})")
        (version,) = journal.execute("PRAGMA user_version").fetchone()
        text = "\n".join([*journal.iterdump(), f"PRAGMA user_version = {version};", ""])
    places = {project.root: "/user", sys.prefix: "/venv", sys.base_prefix: "/python", ROOT: "/checkout"}
    for place, plain in places.items():
        text = text.replace(str(place), plain)
    text = text.replace(json.dumps(str(Path.home())), '"/user"')
    for field, plain in MACHINE.items():
        text = text.replace(f'"{field}": {json.dumps(machine[field])}', f'"{field}": "{plain}"')
    (SNAPSHOTS / "journal.sql").write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
