"""Tiny wheels and environments, for tests of installing that need no real torch."""

import base64
import hashlib
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

OUR_PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"


def tiny_wheel(folder, name, version, *, requires=(), files=None, tag="py3-none-any", scripts=""):
    """Its one module has a `__version__`."""
    info = f"{name}-{version}.dist-info"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {text}" for text in requires)]
    contents = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n",
        **(files or {}),
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
    }
    data = {path: text if isinstance(text, bytes) else text.encode() for path, text in contents.items()}
    record = "".join(f"{path},sha256={_hash(content)},{len(content)}\n" for path, content in data.items())
    Path(folder).mkdir(parents=True, exist_ok=True)
    wheel = Path(folder) / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in data.items():
            archive.writestr(path, content)
        archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return wheel


def environment_with(folder, *wheels):
    """A virtual environment in which these are unpacked. Returns its interpreter."""
    venv.create(folder, symlinks=True)
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site_of(folder))
    return Path(folder) / "bin" / "python"


def site_of(environment):
    return next(Path(environment).glob("lib/python*/site-packages"))


def evaluate(environment, expression, *modules):
    """The text of an expression in an opened `Environment`."""
    code = "".join(f"import {module}\n" for module in modules) + f"print({expression})"
    variables = {"PYTHONPATH": ":".join(environment.overlays)}
    done = subprocess.run(
        [environment.python, "-B", "-c", code], env=variables, capture_output=True, text=True, cwd="/"
    )
    return done.stdout.strip() or done.stderr.strip().splitlines()[-1]


def versions_in(environment, *modules):
    return evaluate(environment, ", ".join(f"{name}.__version__" for name in modules), *modules)


def _hash(content):
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
