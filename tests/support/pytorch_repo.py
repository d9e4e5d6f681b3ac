"""Generate a repository with PyTorch's layout and conventions. Its builds are stand-in wheels."""

import itertools
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.support.commands import ROOT

MPS = "aten/src/ATen/native/mps"
UNARY = f"{MPS}/operations/UnaryOps.mm"
COMPARE = f"{MPS}/operations/TensorCompare.mm"
SHAPE = f"{MPS}/operations/Shape.mm"
CONVOLUTION = f"{MPS}/operations/Convolution.mm"
UTILS = f"{MPS}/OperationUtils.mm"
STREAM = "aten/src/ATen/mps/MPSStream.mm"
BUG = "feed_without_gathering(self);"
"""A build whose UnaryOps.mm has this line has the fault `unary_abort`."""
SYNTAX_ERROR = "#error unfinished"


def function(signature, *statements):
    return "".join([f"{signature} {{\n", *(f"  {statement}\n" for statement in statements), "}\n\n"])


def kernel(name, *statements):
    return function(f"TORCH_IMPL_FUNC({name})(const Tensor& self, const Tensor& out)", *statements)


BUILD_SCRIPT = f"""\
import os, subprocess, sys
from pathlib import Path
from tests.standin_mps.standin import make_wheel

commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
with open(sys.argv[1], "a") as built:
    print(commit, file=built)
if {SYNTAX_ERROR!r} in Path({STREAM!r}).read_text():
    sys.exit("MPSStream.mm:3: error: unfinished")
Path("third_party/fmt/format.h").read_text()
version = Path("version.txt").read_text().strip() + "+git" + commit[:7]
faults = ["unary_abort"] * ({BUG!r} in Path({UNARY!r}).read_text())
make_wheel(Path(os.environ["MPSREPRO_WHEEL_DIR"]), version, commit, faults)
"""

TREE = {
    "version.txt": "2.1.0a0\n",
    "build_standin.py": BUILD_SCRIPT,
    UNARY: function("static void unary_op(const Tensor& self)", "auto data = wrapInput(self);")
    + kernel("exp_out_mps", "unary_op(self);")
    + kernel("cumsum_out_mps", "unary_op(self);")
    + kernel("frac_out_mps", "truncate(self);"),
    COMPARE: kernel("clamp_out_mps", "wrapInput(self);") + kernel("where_out_mps", "select(self);"),
    SHAPE: kernel("cat_out_mps", "wrapInput(self);") + kernel("topk_out_mps", "allocate(self);"),
    CONVOLUTION: function("Tensor slide_filters(const Tensor& input)", "describe(input);"),
    UTILS: function("Data wrapInput(const Tensor& self)", "return self.data();")
    + function("string describeKey(const Tensor& self)", "return self.sizes();"),
    STREAM: function("void MPSStream::flush()", "buffer.commit();"),
    "aten/src/ATen/native/native_functions.yaml": (
        "- func: conv2d(Tensor input) -> Tensor\n  dispatch:\n    CUDA: cudnn_slide\n    MPS: slide_filters\n"
    ),
    "aten/src/ATen/native/ReduceOps.cpp": function("Tensor cumsum(const Tensor& self)", "scan(self);"),
    "aten/src/ATen/native/cuda/ScanKernels.cu": function("void cumsum_cuda_kernel()", "launch();"),
    "torch/_inductor/lowering.py": "def cumsum(x):\n    return scan(x)\n",
    "test/test_mps.py": "def test_cumsum():\n    pass\n",
    "docs/source/mps.md": "# MPS\n",
}


def git(folder, *args):
    command = ["git", "-C", folder, "-c", "protocol.file.allow=always", *map(str, args)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def build_command(built_list):
    """Adds each commit that it is asked to build to that file."""
    return f"PYTHONPATH={shlex.quote(str(ROOT))} " + shlex.join(
        [sys.executable, "build_standin.py", str(built_list)]
    )


class Submodule(str):
    """As a file's content: the commit that a submodule is pinned to."""


class History:
    """Writes a bare repository through `git fast-import`, which is complete when the `with` ends."""

    def __init__(self, path, files=TREE):
        self.path = Path(path)
        self.url = self.path.as_uri()
        git(".", "init", "--bare", "--initial-branch=main", self.path)
        git(self.path, "config", "uploadpack.allowFilter", "true")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._importer = subprocess.Popen(["git", "-C", self.path, "fast-import", "--quiet"], **pipes)
        self._marks = itertools.count(1)
        self._prs = itertools.count(100_001)
        self._made = {}
        self._trees = {}
        self.tips = {}
        self.first = self.commit("Initial commit", files)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._importer.communicate()
        assert self._importer.returncode == 0

    def files(self, branch="main"):
        return self._trees.setdefault(branch, {})

    def pr(self, commit):
        return self._made[commit].pr

    def commit(self, message, files, branch="main", pr=None):
        """A file's content may be None, to delete it."""
        mark, before = next(self._marks), {path: self.files(branch).get(path) for path in files}
        self.files(branch).update(files)
        script = [f"commit refs/heads/{branch}\nmark :{mark}\n"]
        script += [f"committer A <a@example.com> {1_690_000_000 + 60 * mark} +0000\n", _data(message)]
        for path, content in files.items():
            if content is None:
                script.append(f"D {path}\n")
            elif isinstance(content, Submodule):
                script.append(f"M 160000 {content} {path}\n")
            else:
                script.append(f"M 100644 inline {path}\n{_data(content)}")
        self._send(*script, f"\nget-mark :{mark}\n")
        sha = self.tips[branch] = self._importer.stdout.readline().decode().strip()
        self._made[sha] = SimpleNamespace(message=message, files=files, before=before, pr=pr)
        return sha

    def land(self, title, files, branch="main", body=""):
        pr = next(self._prs)
        trailers = (
            f"Pull Request resolved: https://github.com/pytorch/pytorch/pull/{pr}\nApproved by: someone"
        )
        return self.commit(f"{title} (#{pr})\n\n{body}\n\n{trailers}\n", files, branch, pr)

    def edit(self, title, path, inside, statement, branch="main"):
        """Lands a statement at the top of the function whose first line has `inside`."""
        lines = self.files(branch)[path].splitlines(keepends=True)
        place = next(number for number, line in enumerate(lines) if inside in line and line[0] != " ")
        lines.insert(place + 1, f"  {statement}\n")
        return self.land(title, {path: "".join(lines)}, branch)

    def chore(self, branch="main"):
        number = len(self._made)
        return self.land(
            f"Tidy module {number}", {f"torch/utils/part{number % 50}.py": f"X = {number}\n"}, branch
        )

    def revert(self, commit, branch="main"):
        made = self._made[commit]
        message = (
            f'Revert "{made.message.splitlines()[0]}"\n\nThis reverts commit {commit}.\n\n'
            f"Reverted https://github.com/pytorch/pytorch/pull/{made.pr} on behalf of someone due to CI\n"
        )
        return self.commit(message, made.before, branch, made.pr)

    def cherry_pick(self, commit, branch):
        made, pr = self._made[commit], next(self._prs)
        subject = made.message.partition(" (#")[0]
        message = f"{subject} (#{pr})\n\n{made.message}\n(cherry picked from commit {commit})\n"
        return self.commit(message, made.files, branch, pr)

    def nightly(self, day):
        """Commits main's tree onto the branch `nightly`."""
        subject = f"{day} nightly release ({self.tips['main']})"
        return self.commit(subject, dict.fromkeys(self.files("nightly")) | self.files(), "nightly")

    def cut(self, branch):
        self.tips[branch], self._trees[branch] = self.tips["main"], dict(self.files())
        self._send(f"reset refs/heads/{branch}\nfrom refs/heads/main\n\n")

    def tag(self, name, branch):
        self._send(f"reset refs/tags/{name}\nfrom refs/heads/{branch}\n\n")
        return self.tips[branch]

    def _send(self, *parts):
        self._importer.stdin.write("".join(parts).encode())
        self._importer.stdin.flush()


def _data(text):
    return f"data {len(text.encode())}\n{text}\n"


def gitmodules(**urls):
    return "".join(
        f'[submodule "{name}"]\n\tpath = third_party/{name}\n\turl = {url}\n' for name, url in urls.items()
    )


def pytorch_like(folder):
    """The fault arrives after 2.1's branch cut, between two nightlies, and is cherry-picked into 2.1.1."""
    with History(folder / "fmt.git", {"format.h": "// 1\n"}) as fmt:
        newer_fmt = fmt.commit("Second", {"format.h": "// 2\n"})
    made = SimpleNamespace(nightlies={})
    tree = TREE | {".gitmodules": gitmodules(fmt="../fmt.git"), "third_party/fmt": Submodule(fmt.first)}
    with History(folder / "pytorch.git", tree) as history:
        made.history = history
        made.cut = history.chore()
        history.cut("release/2.1")
        history.chore("release/2.1")
        made.releases = {"2.1.0": history.tag("v2.1.0", "release/2.1")}
        history.land("Start 2.2", {"version.txt": "2.2.0a0\n"})
        made.nightlies["2023-10-01"] = history.nightly("2023-10-01")
        made.last_good = history.chore()
        made.nightlies["2023-10-02"] = history.nightly("2023-10-02")
        made.nightlies["2023-10-03"] = history.nightly("2023-10-03")

        made.reverted = history.edit("[MPS] Speed up cumsum", UNARY, "cumsum_out_mps", BUG)
        history.land("Update fmt", {"third_party/fmt": Submodule(newer_fmt)})
        made.revert = history.revert(made.reverted)
        stream = history.files()[STREAM]
        made.unbuildable = history.land("[MPS] Rework the stream", {STREAM: stream + SYNTAX_ERROR})
        history.land("[MPS] Finish the stream", {STREAM: stream + "\n"})
        made.parent = history.land("[MPS] Test cumsum on strided ints", {"test/test_mps.py": "# cumsum\n"})
        made.guilty = history.edit("[MPS] Skip a copy", UNARY, "unary_op", BUG)
        made.decoy = history.edit("[MPS] Support bool in where", COMPARE, "where_out_mps", "cast(self);")
        made.first_bad = history.chore()
        made.nightlies["2023-10-04"] = history.nightly("2023-10-04")

        history.chore("release/2.1")
        made.pick = history.cherry_pick(made.guilty, "release/2.1")
        made.releases["2.1.1"] = history.tag("v2.1.1", "release/2.1")
        history.chore()
        made.nightlies["2023-10-05"] = history.nightly("2023-10-05")
        history.cut("release/2.2")
        history.chore("release/2.2")
        made.releases["2.2.0"] = history.tag("v2.2.0", "release/2.2")
    return made
