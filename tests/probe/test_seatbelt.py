"""The Seatbelt profile, evaluated against accesses that were recorded on Macs, and against its promises."""

import plistlib
import sys

import pytest

from mpsrepro.probe import system
from mpsrepro.probe.sandbox import metal_folders, seatbelt
from mpsrepro.probe.sandbox.policy import Policy
from tests.support.darwin.sbpl import Profile

USER = "/private/var/folders/ab/cd"
GRAPHS = f"{USER}/T/com.apple.MetalPerformanceShadersGraph"
VENV, WORK = '/Users/a/my "b")/venv', "/private/tmp/mpsrepro-x/work"
READ, READ_WRITE = "com.apple.app-sandbox.read", "com.apple.app-sandbox.read-write"

NEEDED = [
    # In the denial log of torch 2.6 on macOS 26.
    ("iokit-open", {"user_client": "AGXDeviceUserClient"}),
    ("iokit-open", {"user_client": "IOSurfaceRootUserClient"}),
    ("mach-lookup", {"service": "com.apple.MTLCompilerService"}),
    ("file-write-data", {"path": f"{USER}/C/com.apple.metal/32023/libraries.list"}),
    ("file-write-create", {"path": f"{GRAPHS}/mpsgraph-812-2026-11-25_10_00_00-4242"}),
    # In reports of Metal in a bundle on macOS 27, such as anthropics/claude-code#86757.
    ("file-write-create", {"path": f"{USER}/C/org.python.python/com.apple.metal"}),
    ("file-write-data", {"path": f"{USER}/C/com.apple.gpuarchiver/archiveUsage.db"}),
    ("file-issue-extension", {"path": f"{USER}/C/com.apple.metalfe", "extension": READ_WRITE}),
    # In Chromium's sandbox/policy/mac/gpu.sb.
    ("mach-lookup", {"xpc_service": "com.apple.MTLCompilerService"}),
    ("mach-lookup", {"service": "com.apple.bsd.dirhelper"}),
    ("mach-lookup", {"service": "com.apple.system.opendirectoryd.membership"}),
    ("file-issue-extension", {"path": f"{VENV}/bin", "extension": READ}),
    # Python's own.
    ("file-read-data", {"path": f"{VENV}/lib/torch/__init__.py"}),
    ("file-read-metadata", {"path": "/Users/a"}),
    ("file-write-create", {"path": f"{WORK}/model.pt"}),
    ("network-outbound", {"path": f"{WORK}/listener"}),
    ("signal", {"target": "child"}),
    ("process-info-pidinfo", {"target": "self"}),
    ("sysctl-read", {"name": "hw.memsize"}),
]
FORBIDDEN = [
    ("file-read-data", {"path": "/Users/a/.ssh/id_ed25519"}),
    ("file-issue-extension", {"path": "/Users/a/.ssh", "extension": READ}),
    ("file-issue-extension", {"path": f"{VENV}/lib", "extension": READ_WRITE}),
    ("file-write-data", {"path": f"{VENV}/lib/torch/__init__.py"}),
    ("file-write-data", {"path": f"{WORK}-beside/file"}),
    ("file-write-create", {"path": f"{USER}/C/org.python.python/other"}),
    ("file-write-create", {"path": f"{USER}/T/other"}),
    ("file-write-create", {"path": f"{GRAPHS}/other"}),
    ("file-write-unlink", {"path": GRAPHS}),
    ("file-write-create", {"path": "/Users/a/com.apple.metal"}),
    ("network-outbound", {}),
    ("network-outbound", {"path": "/private/var/run/docker.sock"}),
    ("mach-lookup", {"service": "com.apple.SecurityServer"}),
    ("signal", {"target": "other"}),
]


def profile(network=False):
    return Profile(*seatbelt.profile(Policy(["/Users/a"], [VENV], [WORK], network), f"{USER}/C", GRAPHS))


@pytest.mark.parametrize(("operation", "access"), NEEDED, ids=str)
def test_what_python_and_metal_need_is_allowed(operation, access):
    assert profile().allows(operation, **access)


@pytest.mark.parametrize(("operation", "access"), FORBIDDEN, ids=str)
def test_the_rest_is_denied(operation, access):
    assert not profile().allows(operation, **access)


def test_the_network_is_allowed_on_request():
    assert profile(network=True).allows("network-outbound")


def test_only_the_trials_own_variables_can_be_read():
    assert [profile().shows_variables(whose) for whose in ("self", "child", "other")] == [True, True, False]


def test_the_evaluator_knows_that_denying_the_sysctl_is_not_enough():
    assert Profile("(version 1) (deny default) (deny sysctl-read)", {}).shows_variables("other")


def test_the_parents_of_metals_folders_are_made_for_a_framework_python(tmp_path, monkeypatch):
    contents = tmp_path / "Resources/Python.app/Contents"
    contents.mkdir(parents=True)
    (contents / "Info.plist").write_bytes(plistlib.dumps({"CFBundleIdentifier": "org.python.python"}))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr(system, "user_folder", lambda which: str(tmp_path))
    metal_folders.create()
    assert (tmp_path / "org.python.python").is_dir()
    assert (tmp_path / "com.apple.MetalPerformanceShadersGraph").is_dir()


@pytest.mark.parametrize("name", ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH"])
def test_a_library_path_that_a_trial_is_given_is_readable(monkeypatch, name):
    monkeypatch.setenv(name, "/Users/a/lib:/Users/a")
    policy = Policy.for_this_interpreter(["/Users/a"], [], [], [], False)
    assert (policy.can_read("/Users/a/lib/libomp.dylib"), policy.can_read("/Users/a/.ssh")) == (True, False)
