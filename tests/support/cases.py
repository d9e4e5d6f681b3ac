"""Real PyTorch bugs that show on the CPU, and their measured verdicts."""

import json

from packaging.version import Version

from tests.support.commands import ROOT

CASES = ROOT / "tests" / "cases"
TRUTH = json.loads((CASES / "truth.json").read_text())


def true_verdict(case, version):
    release = Version(Version(version).base_version)
    (verdict,) = (s["verdict"] for s in TRUTH[case] if Version(s["from"]) <= release <= Version(s["to"]))
    return verdict
