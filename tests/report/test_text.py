"""What a repro printed stays text, and nothing private gets out."""

import re
import shlex
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mpsrepro.data.build import Build, BuildInfo
from mpsrepro.data.outcome import Op, Outcome, TensorLayout
from mpsrepro.data.repro import Repro
from mpsrepro.diagnosis.history import History, OnBuild
from mpsrepro.reduce.result import Condition, Reduction
from mpsrepro.report.privacy import Redactor
from mpsrepro.report.script import ShownScript
from mpsrepro.report.text.builds import builds_table
from mpsrepro.report.text.links import form_url
from mpsrepro.report.text.markdown import Markdown, table
from mpsrepro.report.text.title import title_for

PIECES = [
    "```",
    "`",
    "~~~",
    "\n",
    "\r",
    " ",
    "@octocat",
    "#1",
    "<b>",
    "</details>",
    "|",
    "\\",
    "*",
    "_",
    "[a](b)",
    "x",
]
hostile = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
parser = MarkdownIt("commonmark").enable("table")


@pytest.fixture(scope="module")
def redactor(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        variables = {
            "HOME": "/data/people/max",
            "USER": "max",
            "HOSTNAME": "maxs-mbp.local",
            "MY_TOKEN": "s3cr3t-value",
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setenv("MPSREPRO_HOME", str(tmp_path_factory.mktemp("store")))
        return Redactor({"api_key": "given-by-flag"}, ["/srv/project"])


@given(hostile)
def test_a_log_is_one_block(redactor, text):
    tokens = parser.parse(Markdown(redactor, 40).log(text) + "\n\nafter")
    assert [token.type for token in tokens] == ["fence", "paragraph_open", "inline", "paragraph_close"]


@given(hostile)
def test_words_make_no_markup_and_mention_nobody(redactor, text):
    markdown = Markdown(redactor, 40)
    for written in (markdown.code(text), markdown.prose(text)):
        for document in (f"It {written}", table(["a", "b"], [[written, "end"]])):
            children = [child for token in parser.parse(document) for child in token.children or ()]
            assert {child.type for child in children} <= {"text", "code_inline"}
            assert not any(
                re.search(r"@\S|[#<]", child.content) for child in children if child.type == "text"
            )
        assert children[-1].content == "end"


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/data/people/max/a.py", "~/a.py"),
        ('File "/srv/project/model.py"', 'File "./model.py"'),
        ("/Users/someone/x and /home/other", "~/x and ~"),
        ("/opt/envs/ml/lib/python3.11/site-packages/torch/a.py", ".../site-packages/torch/a.py"),
        (
            "Max on maxs-mbp.local, or maxs-mbp: /tmp/pytest-of-max",
            "USER on HOST, or HOST: /tmp/pytest-of-USER",
        ),
        ("aten.max.default(max=3), maximum", "aten.max.default(max=3), maximum"),
        ("s3cr3t-value given-by-flag", "REDACTED REDACTED"),
        ("hf_" + "aB3" * 10, "REDACTED"),
        ("hf_hub_download_with_retries", "hf_hub_download_with_retries"),
        ("https://me:pw@example.com/a?token=abcdefgh", "https://REDACTED@example.com/a?token=REDACTED"),
        ("login(password='hunter22')", "login(password='REDACTED')"),
        (
            "SECRET_KEY = 'a b*c(d)'; PASSWORD: str = \"p@s's\"",
            "SECRET_KEY = 'REDACTED'; PASSWORD: str = \"REDACTED\"",
        ),
        ("{'dbPassword': 'x@y!z', 'user': 'guest'}", "{'dbPassword': 'REDACTED', 'user': 'guest'}"),
        ("os.getenv('HF_TOKEN', 'abc.def')", "os.getenv('HF_TOKEN', 'REDACTED')"),
        ("add('--api-key', type=str, default='k3y')", "add('--api-key', type=str, default='REDACTED')"),
        ("postgres://me:p@ss@db/x", "postgres://REDACTED@db/x"),
        *[(text, text) for text in ["pad_token='[PAD]'", "tokenizer = 'gpt2-large'", "key='input_ids'"]],
    ],
)
def test_private_things_are_replaced(redactor, text, public):
    assert redactor.text(text) == public


@pytest.mark.parametrize(
    "code",
    [
        "wandb.login(key='SECRET')",
        "login('SECRET')",
        "password = config.get('password', 'SECRET')",
        "get(url, auth=('bob', 'SECRET'))",
        "SECRET_KEY = '''SECRET'''",
        "SECRET_KEY = (\n    'SECRET'\n)",
        "password = f'SECRET'",
        "é = 'é'; SECRET_KEY = ('SECRET' 'SECRET')",
        "SECRET_KEY_BASE = 'SECRET'",
        "user, password = 'me', 'SECRET'",
        "token = os.getenv('hf_token') or 'SECRET'",
        "dsn = 'host=db user=me password=SECRET port=5432'",
        "API_TOKENS = ['SECRET', 'SECRET']",
        "PRIVATE_TOKEN = '''\nSECRET\nSECRET\n'''",
        "# password: SECRET",
        "argv = ['--verbose', '--pass', 'SECRET']",
        "DB_PASSWORD_PROD = 'SECRET'",
        "hf_token_2 = 'SECRET'",
        "api_key: Optional[str] = 'SECRET'",
        "api_key: str | None = 'SECRET'",
        "headers = {'Authorization': 'SECRET'}",
        "url = 'https://host/a?v=1&access_token=SECRET'",
        "url = 'https://host/a?X-Amz-Signature=SECRET&sig=SECRET'",
        "os.system('hf auth login --token SECRET')  # or --password=SECRET",
    ],
)
def test_a_secret_is_replaced_however_it_is_written(redactor, code):
    def filled(value):
        return re.sub(r"SECRET\b", value, code)

    assert redactor.script(filled("Zq81x@w93kLm")) == filled("REDACTED")


@pytest.mark.parametrize(
    "code",
    [
        "token = f'{prefix}-abcdef'",
        "os.system(f'x --token {token} --eos-token endoftext --token $HF_TOKEN --use_auth_token True')",
        "os.system('x --key layer1_conv2_weight'); config.get('optimizer', 'adamw8bit')",
        "url = 'git+https://host:81/a.git@v1'",
        "eos_token = '</s>'; tokens = ['the', 'cat', 'ResNet50']; key = 'weight'",
        "token, label = 'cat', 1; SORT_KEY = ('name', 'age'); next_token = found or 'the'",
        "os.system('x --new-tokens 128')  # forward pass: slow, token: hello",
        "def f(password: str, secret=other):\n    'password: the one to use'\n    pass",
        "connect(password=given); print(f'password={given}', 'password: ')",
    ],
)
def test_code_that_holds_no_secret_stays(redactor, code):
    assert redactor.script(code) == code


@pytest.mark.parametrize("code", ["os.system('upload --key {}')", "client = Client(key='{}')"])
def test_a_mere_key_is_replaced_if_it_looks_random(redactor, code):
    assert redactor.script(code.format("d41d8cd98f00b204e980")) == code.format("REDACTED")


def test_punctuation_stays_outside_a_code_span(redactor):
    assert Markdown(redactor, 40).prose("past 2**31, ask @bob.") == "past `2**31`, ask `@bob`."


def test_a_webhook_loses_its_key(redactor):
    hook = "https://hooks.slack.com/services/"
    assert redactor.text(f"post {hook}T01/B02/q8Zk now") == f"post {hook}REDACTED now"


def test_a_secret_argument_is_replaced_where_it_had_to_be_quoted():
    args = ("--password", 'it\'s a \\ "secret"')
    redactor = Redactor({}, [], Repro(name="a.py", args=args))
    assert redactor.text(shlex.join(args)) == "--password 'REDACTED'"
    assert redactor.script(repr(list(args))) == "['--password', 'REDACTED']"


@pytest.mark.parametrize("text", ["needs gaps in `out`; passes", "in `x` or `y`.", "with `size=[1, 2]`, or"])
def test_our_own_code_spans_stay_as_they_are(redactor, text):
    assert Markdown(redactor, 40).prose(text) == text


def test_a_version_has_one_row_however_often_it_was_installed(redactor):
    def on(version, seen, failures, runs):
        verdict = "crash" if failures else "pass"
        outcome = Outcome(
            repro="bug.py", verdict=verdict, build=BuildInfo(version=version), failures=failures, runs=runs
        )
        return OnBuild(build=Build(origin="release", label=version), outcome=outcome, seen=seen)

    builds = [
        ("2.8.0", "unclear", 0, 1),
        ("2.8.0", "absent", 0, 5),
        ("2.9.0", "shown", 1, 1),
        ("2.9.0", "shown", 3, 4),
    ]
    written = builds_table(History(builds=tuple(on(*each) for each in builds)), Markdown(redactor, 40))
    assert written.splitlines()[2:] == ["| `2.8.0` | passes |", "| `2.9.0` | **crash** in 3 of 4 runs |"]


@pytest.mark.parametrize(
    ("name", "conj", "words"),
    [
        ("addcmul_", False, "addcmul_ aborts on a complex64"),
        ("_softmax", False, "softmax aborts on a complex64"),
        ("__ixor__", False, "ixor aborts on a complex64"),
        ("mm", True, "mm aborts on a conjugated complex64"),
    ],
)
def test_a_title_keeps_what_sets_the_call_apart(redactor, name, conj, words):
    tensor = TensorLayout(dtype="complex64", shape=(4,), stride=(1,), offset=0, conj=conj)
    op = Op(name=f"aten.{name}.default", inputs=(tensor,))
    outcome = Outcome(repro="bug.py", verdict="crash", signal="SIGABRT", device="mps", op=op)
    assert title(outcome, redactor) == f"[MPS] {words} tensor"
    assert ("conjugate bit" in str(tensor)) == conj


@pytest.mark.parametrize(("axis", "operand"), [("layout", "an expanded float32"), ("argument", "a float32")])
def test_a_title_blames_only_a_layout_that_matters(redactor, axis, operand):
    tensor = TensorLayout(dtype="float32", shape=(4,), stride=(0,), offset=0)
    op = Op(name="aten.softplus.default", inputs=(tensor,))
    outcome = Outcome(repro="bug.py", verdict="crash", signal="SIGABRT", device="mps", op=op)
    conditions = (Condition(axis=axis, needs="", otherwise=""),)
    reduction = Reduction(script="", outcome=outcome, method="op", conditions=conditions)
    assert title(outcome, redactor, reduction=reduction) == f"[MPS] softplus aborts on {operand} tensor"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"verdict": "mismatch", "signature": "AssertionError: tensor"}, "gives a wrong result"),
        ({"verdict": "crash", "signal": "SIGSEGV", "signature": "SIGSEGV"}, "segfaults"),
        (
            {"verdict": "crash", "signal": "SIGABRT", "signature": "heap corruption"},
            "aborts: heap corruption",
        ),
    ],
)
def test_a_title_with_no_op_names_what_the_script_calls(redactor, fields, words):
    source = "x = torch.linalg.lstsq(torch.randn(2, 2), torch.ones(2)).rank\nassert torch.equal(x, x)\n"
    outcome = Outcome(repro="bug.py", device="cpu", **fields)
    assert title(outcome, redactor, source) == f"[CPU] A script with lstsq {words}"


def title(outcome, redactor, source="", reduction=None):
    repro = Repro(name="bug.py", source=source)
    shown = ShownScript(repro=repro, outcome=outcome, kind="reduced", stands_alone=True, reduction=reduction)
    return title_for(outcome, shown, redactor, flaky=False)


def test_secret_arguments_and_literals_are_masked_wherever_they_show():
    args = (
        "--token",
        "t0ps3cret",
        "--db-password=open@sesame",
        "--max-tokens",
        "1000000",
        "wandb.api_key=abcdef",
    )
    redactor = Redactor({}, [], Repro(name="a.py", source="SIGNING_KEY = 'zyxwvu'", args=args))
    assert (redactor.text("1000000 tokens"), redactor.masked_secrets) == ("1000000 tokens", False)
    assert set(redactor.text("t0ps3cret open@sesame abcdef zyxwvu").split()) == {"REDACTED"}
    assert redactor.masked_secrets


@pytest.mark.parametrize(
    ("flag", "value", "secret"),
    [
        ("--config", '{"password": "open sesame"}', "open sesame"),
        ("--header", "X-Api-Key: zzAB07qqq", "zzAB07qqq"),
        ("--tokens", "zzAB05qqq", "zzAB05qqq"),
        ("--pass", "AB04x", "AB04x"),
        ("--pass", "xy", "xy"),
    ],
)
def test_a_secret_within_an_argument_is_masked(flag, value, secret):
    args = ("--max-tokens", "128", "--start-token", "1000", "--tokens", "the cat", flag, value)
    for shown in (shlex.join(args), repr(args)):
        redactor = Redactor({}, [], Repro(name="a.py", args=args))
        assert redactor.text(shown) == shown.replace(secret, "REDACTED")
        assert redactor.masked_secrets


def test_a_secret_in_pieces_is_masked_when_printed_whole():
    redactor = Redactor({}, [], Repro(name="a.py", source="SECRET_KEY = ('abc' 'def')"))
    assert redactor.text("got abcdef") == "got REDACTED"


@pytest.mark.parametrize("piece", ["password=", "a='", "token: ", "'ab' ", "aB1", "password = 'x' 'y'\n"])
def test_masking_takes_linear_time(redactor, piece):
    text, began = piece * 20_000, time.process_time()
    redactor.text(text), redactor.script(f"# {text}")
    assert time.process_time() - began < 10


def test_a_script_keeps_its_meaning(redactor):
    source = 'top = max  # by max\nprint("""é\nmax""", max, "max")\n'
    assert redactor.script(source) == 'top = max  # by USER\nprint("""é\nUSER""", max, "USER")\n'


@pytest.mark.parametrize(
    ("script", "form"),
    [
        ("f = torch.compile(f)", "pt2-bug-report.yml"),
        ("@torch.compile\ndef f(): ...", "pt2-bug-report.yml"),
        ("model.compile()", "pt2-bug-report.yml"),
        ("re.compile('x')  # also without torch.compile", "bug-report.yml"),
        ("torch.mps.compile_shader(text)", "bug-report.yml"),
    ],
)
def test_a_bug_of_the_compiler_goes_to_its_own_form(script, form):
    assert f"template={form}&" in form_url("title", script)
