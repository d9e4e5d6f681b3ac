import os
import subprocess
import sys
import zipfile

from tests.support.commands import ROOT


def test_a_built_wheel_runs_the_catalogue_from_any_folder(cli, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert (tmp_path / "site/mpsrepro/py.typed").is_file()
    done = cli("run", "--no-watch", "--json", env={"PYTHONPATH": tmp_path / "site"})
    assert done.outcomes.keys() == {path.stem for path in (ROOT / "repros").glob("*.py")}
    files = {frame["file"] for outcome in done.outcomes.values() for frame in outcome["stack"][:1]}
    assert {os.path.dirname(file) for file in files} == {str(tmp_path / "site/mpsrepro/repros")}
