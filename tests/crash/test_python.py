"""Programs that really crash, under the interpreter that runs the tests."""

import subprocess
import sys

import pytest

from mendd.crash.read import read_crash
from mendd.crash.report import CONTEXT
from support.lessons import log_of

RATE = "def rate(row):\n    return row['total'] / row['count']\n"
WRAPPED = RATE + (
    "def load():\n"
    "    try:\n"
    "        rate({'total': 1, 'count': 0})\n"
    "    except ZeroDivisionError as error:\n"
    "        raise ValueError('cannot rate the row that came in from the queue') from error\n"
)


@pytest.fixture
def crash_of(tmp_path):
    def run(code):
        (tmp_path / "main.py").write_text(code, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-u", "main.py"],
            cwd=tmp_path,
            env={"PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return read_crash(done.stdout, root=tmp_path.resolve(), exit_status=done.returncode)

    return run


@pytest.mark.parametrize(
    ("line", "marked"),
    [
        ("x = 1 + [][0] + 2", "[][0]"),
        ("if True:\n\tx = 'é' + str(1 / 0)", "1 / 0"),
        ("x = len(\n  'a') + int.nothing(\n  1)", "int.nothing"),
    ],
)
def test_the_span_is_what_the_carets_mark(crash_of, line, marked):
    frame = crash_of(line).culprit
    assert frame.source[slice(*frame.span)] == marked


@pytest.mark.parametrize(
    "setup",
    [
        "import rich.traceback; rich.traceback.install(width=50, show_locals=True); load()",
        "import logging, rich.logging\n"
        "logging.basicConfig(handlers=[rich.logging.RichHandler(rich_tracebacks=True)])\n"
        "try: load()\nexcept ValueError: logging.exception('down'); exit(1)",
        "import logging, rich.logging\n"
        "logging.basicConfig(handlers=[rich.logging.RichHandler()])\n"
        "try: load()\nexcept ValueError: logging.exception('down'); exit(1)",
        "import structlog as s\n"
        "s.configure([s.processors.dict_tracebacks, s.processors.JSONRenderer()])\n"
        "try: load()\nexcept ValueError: s.get_logger().exception('down'); exit(1)",
    ],
    ids=["rich", "rich-handler", "rich-handler-plain", "structlog-frames"],
)
def test_a_chain_is_read_however_it_is_drawn(crash_of, setup):
    crash = crash_of(WRAPPED + setup)
    assert crash.headline == "ValueError: cannot rate the row that came in from the queue"
    assert (crash.file, crash.line) == ("main.py", 7)
    assert [(each.type, each.frames[-1].line) for each in crash.chain] == [("ZeroDivisionError", 2)]


@pytest.mark.parametrize("setup", ["", "import rich.traceback; rich.traceback.install()"])
def test_a_group_is_read_as_its_first_member(crash_of, setup):
    crash = crash_of(
        f"{RATE}{setup}\ntry: rate({{}})\nexcept KeyError as e: first = e\n"
        "raise ExceptionGroup('all', [ExceptionGroup('some', [first]), OSError()])"
    )
    assert (crash.type, crash.line) == ("KeyError", 2)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import os\nos.environ['API_KEY']", "not set: API_KEY"),
        ("import os\nint(os.getenv('WORKERS'))", "not set: WORKERS"),
        ("import os\nos.environ.get('HOSTS').split(',')", "not set: HOSTS"),
        ("raise RuntimeError('DATABASE_URL is not set')", "not set: DATABASE_URL"),
        ("raise SystemExit('missing environment variable API_KEY')", "not set: API_KEY"),
        ("try: open('a.toml')\nexcept OSError: raise ValueError('no')", "missing: a.toml"),
        ("try: open('a.toml')\nexcept OSError as e: raise ValueError(e) from None", "a.toml"),
        ("import acme_client", "not installed: acme_client"),
        ("import subprocess\nsubprocess.run(['pg_dumpx'])", "pg_dumpx"),
        ("import socket\na = socket.create_server(('127.0.0.1', 0))\n"
         "socket.create_server(a.getsockname())", "already in use: 127.0.0.1:"),
    ],
)  # fmt: skip
def test_the_environment_is_not_blamed_on_code(crash_of, code, words):
    crash = crash_of(code)
    assert crash.cause == "environment"
    assert words in crash.explanation


@pytest.mark.parametrize(
    "code",
    [
        "int('Connection refused')",
        "{}['No such file or directory']",
        "try: import acme_client\nexcept ImportError: from collections import Mapping",
        "try: open('a.toml')\nexcept OSError: lgo('none')",
        "import os\n{}[os.environ.get('MODE', 'fast')]",
        "import urllib2",
        "import os\nos.mkdir('.')",
    ],
)
def test_a_bug_that_only_looks_like_the_environment_is_code(crash_of, code):
    assert crash_of(code).cause == "code"


def test_an_interrupt_is_no_fault_of_the_code(crash_of):
    crash = crash_of("raise KeyboardInterrupt")
    assert (crash.type, crash.cause) == ("KeyboardInterrupt", "unknown")


HANDLED = "import logging, os\ntry: 1 / 0\nexcept Exception: logging.exception('skipped')\n"


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
        ("os._exit(143)", "was killed by SIGTERM"),
        ("for n in range(10): print('sent', n)\nexit(3)", "exited with status 3 and printed no"),
        ("for n in range(10): print('sent', n)\nexit(1)", "exited with status 1 and printed no"),
        ("exit('fatal: No space left on device')", "the disk is full"),
        ("print('Out of memory: Killed process 81'); os._exit(137)", "ran out of memory"),
    ],
)
def test_a_handled_traceback_is_not_the_crash(crash_of, ending, words):
    crash = crash_of(HANDLED + ending)
    assert crash.type is None
    assert words in crash.explanation


@pytest.mark.parametrize(
    "at_exit",
    ["[print('sent', n) for n in range(30)]", "open('gone')", "logging.exception('no flush')"],
)
def test_noise_after_the_fatal_traceback_is_not_the_crash(crash_of, at_exit):
    handler = f"def bye():\n    try: 1 / 0\n    except Exception: {at_exit}\n"
    crash = crash_of(f"import atexit, logging\n{handler}atexit.register(bye)\n[][0]")
    assert (crash.type, crash.cause) == ("IndexError", "code")


def test_an_ignored_chain_does_not_take_the_crash_with_it(tmp_path):
    log = (
        f"{log_of('IndexError: no')}Exception ignored in atexit callback <function bye>:\n"
        f"{log_of('KeyError: 1')}\n{CONTEXT}\n\n{log_of('OSError: gone')}"
    )
    assert read_crash(log.encode(), root=tmp_path, exit_status=1).type == "IndexError"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("k = 'a'\n{}[k]", "\n\nk = (1, 2)\n{}[k]  # moved", True),
        ("int('12a')", "int('b-7')", True),
        ("p = 'gold'\nraise ValueError(f'no plan {p}')",
         "p = 'tin'\nraise ValueError(f'no plan {p}')", True),
        ("m = 'job 9f3a-11 at 0x7f01 in /a/b'\nraise Exception(m)",
         "m = 'job 07c2-e4 at 0x55aa in /c.txt'\nraise Exception(m)", True),
        ("a = b = {}\na['k']", "a = b = {}\nb['k']", False),
        ("n = 'x'\ngetattr(1, n)", "n = 'y'\ngetattr(1, n)", False),
    ],
)  # fmt: skip
def test_a_fingerprint_ignores_places_and_values_only(crash_of, first, second, same):
    assert (crash_of(first).fingerprint == crash_of(second).fingerprint) == same


FAIL = "def fail(text):\n    raise RuntimeError(text)\n"
JOB = FAIL + "word = {!r}\nfail('job ' + word + ' failed')"
WRAP = "try:\n    {}\nexcept Exception as error:\n    raise RuntimeError(str(error))"
TWO = "text = {!r}\nraise ValueError(text)"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (JOB.format("alpha"), "\n" + JOB.format("beta"), True),
        (TWO.format("alpha"), TWO.format("beta"), True),
        (TWO.format("no rows"), TWO.format("the header is missing"), False),
        (FAIL + "fail('no rows')", FAIL + "fail('no header')", False),
        (WRAP.format("mean = 1 / 0"), WRAP.format("rate = 1 / 0"), False),
        ("raise ValueError('no rows')", "raise ValueError('no header')", False),
    ],
)
def test_a_message_raised_from_a_variable_may_vary(crash_of, first, second, same):
    assert (crash_of(first).fingerprint == crash_of(second).fingerprint) == same
