import os
import select
import shutil
import signal
from types import SimpleNamespace

import psutil
import pytest

from mpsrepro.builds.source.building import build_wheel
from mpsrepro.builds.source.records import Records
from mpsrepro.builds.source.revisions import source_build
from mpsrepro.builds.source.steps import machine_failure
from mpsrepro.builds.work import Work
from mpsrepro.common.errors import BuildUnavailable, InputError
from mpsrepro.data.build import Sources
from tests.support.commit_stage import follow, suspects
from tests.support.pytorch_repo import History, Submodule, build_command, git, gitmodules

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

PATIENCE = 60
EMPTY_WHEEL = 'git archive --format=zip -o "$MPSREPRO_WHEEL_DIR/torch-2.1.0-py3-none-any.whl" HEAD'


@pytest.fixture
def build(tmp_path_factory):
    def wheel_of(repo, commit, command):
        sources = Sources(repo=str(repo), build_command=command)
        return build_wheel(source_build(commit), sources, tmp_path_factory.mktemp("wheel"), Work())

    return wheel_of


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [[], ["--filter=blob:none"]])
def test_a_users_clone_is_never_written_to(torch_repo, tmp_path, build, monkeypatch, options):
    clone = tmp_path / "my clone"
    git(tmp_path, "clone", "--recurse-submodules", *options, torch_repo.history.url, clone)
    git(clone, "bisect", "start", "--no-checkout", "HEAD", torch_repo.cut)
    (clone / "version.txt").write_text("staged")
    git(clone, "add", "version.txt")
    (clone / "version.txt").write_text("edited")
    before = contents(clone)
    monkeypatch.setenv("GIT_DIR", str(clone / ".git"))  # as inside a hook
    monkeypatch.setenv("GIT_INDEX_FILE", str(clone / ".git" / "index"))

    answer = follow(clone, torch_repo.nightlies["2023-10-03"], torch_repo.nightlies["2023-10-04"])
    wheel = build(clone, torch_repo.last_good, build_command(tmp_path / "built"))

    assert suspects(answer)[0] == torch_repo.guilty
    assert f"+git{torch_repo.last_good[:7]}" in wheel.name
    assert contents(clone) == before


@pytest.mark.parametrize("source", ["url", "a clone whose upstream is gone"])
def test_submodules_follow_the_commit_and_build_output_stays(tmp_path, build, source):
    upstream = tmp_path / "upstream"
    with History(upstream / "inner.git", {"name": "inner\n"}) as inner:
        pass
    nested = {".gitmodules": gitmodules(inner=inner.path), "third_party/inner": Submodule(inner.first)}
    with History(upstream / "lib.git", {"name": "one\n"} | nested) as lib:
        two = lib.commit("Two", {"name": "two\n"})
    tree = {".gitmodules": gitmodules(lib="../lib.git"), "third_party/lib": Submodule(lib.first)}
    with History(upstream / "repo.git", tree) as history:
        without = history.land("Drop", dict.fromkeys(tree) | {"name": "none\n"})
        bumped = history.land("Bump", tree | {"third_party/lib": Submodule(two), "name": None})
    repo = history.url
    if source != "url":
        git(tmp_path, "clone", "--recurse-submodules", history.url, repo := tmp_path / "clone")
        shutil.rmtree(upstream)

    command = f"echo $(find . -name name | xargs cat | sort) >> seen; cp seen {tmp_path}; {EMPTY_WHEEL}"
    for commit in (history.first, bumped, without, history.first):
        build(repo, commit, command)
    assert (tmp_path / "seen").read_text().splitlines() == ["inner one", "inner two", "none", "inner one"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (
            "echo 'a.mm:1: error: no such thing'; echo stopped; exit 3",
            "status 3: a.mm:1: error: no such thing",
        ),
        ("no-such-program", "status 127: .*not found"),
        ("true", r"no wheel in \$MPSREPRO_WHEEL_DIR"),
        ("cd $MPSREPRO_WHEEL_DIR; touch a.whl b.whl", "2 wheels"),
        ("touch $MPSREPRO_WHEEL_DIR/torch-1-py3-none-any.whl", "damaged wheel"),
        ("touch $MPSREPRO_WHEEL_DIR/other-1-py3-none-any.whl", "not a wheel of torch"),
    ],
)
def test_a_failing_command_is_explained_with_its_log(torch_repo, build, home, command, complaint):
    with pytest.raises(BuildUnavailable, match=complaint) as raised:
        build(torch_repo.history.path, torch_repo.cut, command)
    (log,) = home.glob("source/*/logs/*.log")
    assert str(log) in str(raised.value)


def test_a_wheel_left_over_from_another_commit_is_refused(torch_repo, build, tmp_path):
    stale = build(torch_repo.history.path, torch_repo.cut, build_command(tmp_path / "built"))
    with pytest.raises(BuildUnavailable, match=f"another commit, {torch_repo.cut[:12]}"):
        build(torch_repo.history.path, torch_repo.guilty, f"cp {stale} $MPSREPRO_WHEEL_DIR")


@pytest.mark.parametrize(("text", "complaint"), [("{", "damaged"), ('{"format": 2}', "newer")])
def test_an_unreadable_record_is_named_and_kept(torch_repo, build, home, text, complaint):
    build(torch_repo.history.path, torch_repo.cut, EMPTY_WHEEL)
    (record,) = home.glob("source/*/logs/*.json")
    record.write_text(text)
    with pytest.raises(InputError, match=complaint):
        Records(Sources(repo=str(torch_repo.history.path), build_command=EMPTY_WHEEL)).attempts()
    assert record.read_text() == text


@pytest.mark.parametrize(
    ("command", "free", "is_recorded"),
    [
        ("echo 'a.mm:1: error: no such thing'; exit 1", 1 << 40, True),
        ("cp /dev/zero /dev/full", 1 << 40, False),
        ("echo 'c++: fatal error: Killed signal terminated program cc1plus'; exit 1", 1 << 40, False),
        ("echo 'No space left on device'; yes 'a.h:1: warning: unused' | head -5000; exit 1", 1 << 40, False),
        ("sh -c 'kill -KILL $$'; exit $?", 1 << 40, False),
        ("exit 1", 0, False),
        ("touch $MPSREPRO_WHEEL_DIR/torch-1-py3-none-any.whl", 0, False),
    ],
)
def test_the_machines_failure_is_not_recorded_as_the_commits(
    torch_repo, build, monkeypatch, command, free, is_recorded
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    with pytest.raises(BuildUnavailable):
        build(torch_repo.history.path, torch_repo.cut, command)
    records = Records(Sources(repo=str(torch_repo.history.path), build_command=command))
    assert bool(records.attempts()) == is_recorded


@pytest.mark.parametrize(
    "line",
    [
        "ld: write() failed, errno=28",
        "ld: can't write to output file: libtorch_cpu.dylib, errno=28 for architecture arm64",
        "cc1plus: out of memory allocating 65536 bytes after a total of 1048576 bytes",
        "virtual memory exhausted: Operation not permitted",
        "LLVM ERROR: out of memory",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "clang: error: unable to execute command: Killed",
        "g++: internal compiler error: Killed (program cc1plus)",
        "collect2: fatal error: ld terminated with signal 9 [Killed]",
        "/bin/sh: line 1:  4242 Killed                  protoc a.proto",
        "FAILED: [code=137] a.o",
        "ninja: fatal: posix_spawn: Resource temporarily unavailable",
    ],
)
def test_the_tools_words_for_a_failing_machine(line):
    assert machine_failure(["[1/2] Building a.o", line, "ninja: build stopped"]) == line


@pytest.mark.parametrize(
    "output",
    [
        "a.cpp:1:1: error: 'bad_alloc' is not a member of 'std'; did you mean std::bad_alloc?",
        'a.cpp:7:3: error: no such thing\n    7 |   fail("mmap: Cannot allocate memory");',
        'a.mm:7:3: error: no such thing\n  fail("MPS: out of memory");\n  ^~~~',
        "ld: file cannot be open()ed, errno=2 path=a.o",
        "clang: error: unable to execute command: Segmentation fault: 11",
        "FAILED: [code=1] a.o",
    ],
)
def test_a_commits_own_error_does_not_blame_the_machine(output):
    assert machine_failure(output.splitlines()) is None


def test_a_full_disk_that_an_earlier_release_recorded_is_forgotten():
    records = Records(Sources())
    for commit, said in {
        "a": "cp: x: No space left on device",
        "b": "error: no such",
        "c": "clang: error: unable to execute command: Killed",
    }.items():
        records.new_log(commit)
        records.note(commit, 1, f"the build exited with status 1: {said}")
    assert list(records.attempts()) == ["b"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_build_ends_with_the_command(torch_repo, cli, tmp_path, ending):
    """The build ignores SIGTERM, and the signal goes to another thread than the main one, as it may."""
    os.mkfifo(tmp_path / "alive")
    build = f"trap '' TERM; sleep {2 * PATIENCE} > {tmp_path}/alive"
    flags = ["--repo", torch_repo.history.path, "--build-command", build]
    with cli.start("run", "-c", "pass", "--torch", "git:main", *flags) as command:
        with (tmp_path / "alive").open() as alive:
            os.kill(max(thread.id for thread in psutil.Process(command.pid).threads()), ending)
            has_ended = select.select([alive], [], [], PATIENCE)[0]
        assert has_ended
        assert command.wait() == (130 if ending == signal.SIGINT else -ending)


def test_bad_revisions_and_repositories_are_usage_errors(torch_repo, cli, tmp_path):
    run = ("run", "-c", "pass", "--json", "--torch")
    for finished, complaint in (
        (cli(*run, "git:nope", "--repo", torch_repo.history.path), "the revision 'nope' is not in"),
        (cli(*run, "git:main", "--repo", tmp_path / "missing"), "neither a git clone nor a URL"),
        (cli(*run, "git:main", "--offline"), "--offline"),
        (cli(*run, "git:main", "--offline", env={"PATH": tmp_path}), "git is not installed"),
    ):
        assert finished.status == 2
        assert complaint in finished.json["error"]
