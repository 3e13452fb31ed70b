import pytest

from mendd.heal.read_gate import judge
from mendd.lessons.from_git import finds_in, suspects
from support.lessons import CLOCK, ZERO, crash_of, learn, log_of, run_program
from support.repository import Repository

TIMER = "import time\nt = time.clock()", "import time\nt = time.perf_counter()"


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "repo")


def mined(repo):
    finds = (find for commit in suspects(repo.path) for find in finds_in(repo.path, commit))
    return [learn(*find, focus=True) for find in finds]


@pytest.mark.parametrize(
    ("message", "before", "old", "new"),
    [
        ("Fix AttributeError", TIMER[0], "clock", "perf_counter"),
        (f"Fix {CLOCK} on new Pythons", TIMER[0], "clock", "perf_counter"),
        ("Fix the timer\n\n" + log_of(CLOCK, "t = time.clock()", 90), TIMER[0], "clock", "time"),
        ("Fix AttributeError", "for p in {}.iteritems():\n    pass", "iteritems", "items"),
        ("AttributeError: no user", "u = None\nu.strip()", "u.s", "if u is not None:\n    u.s"),
        ("Fix ImportError", "from fractions import gcd", "fractions", "math"),
        ("Avoid division by zero", "n = 0\nm = 1 / n", "/ n", "/ n if n else 0"),
        ("Fix KeyError: port is optional", "c = {}\np = c['port']", "['port']", ".get('port')"),
        ("Fix IndexErrors", "r = []\nf = r[0]", "r[0]", "r[0] if r else None"),
        ("Fix TypeError", "def f(a): pass\nf(1, loop=2)", ", loop=2", ""),
        ("Fix NameError", "x = 1\nos.getcwd()", "x = 1", "import os\nx = 1"),
        ("Fix ValueError", "r = []\nm = max(r)", "(r)", "(r, default=0)"),
        ("io: fix ValueError: invalid mode: 'U' on 3.11", "open(__file__, 'U')", "'U", "'r"),
        ("Fix TypeError", "r = None\nn = len(r)", "len(r)", "len(r or [])"),
        ("Fix ModuleNotFoundError", "import macpath as p", "macpath", "os.path"),
        ("Fix IndexError", "def f(v):\n  v[0]\n  v[1]\nf('a')", "]\n  v", "]\n  if v[1:]:\n    v"),
        ("Fix StopIteration", "r = iter([])\nm = next(r)", "t(r)", "t(r, None)"),
        ("Fix RuntimeError", "d = {1: 2}\nfor k in d:\n    del d[k]", "in d", "in list(d)"),
        ("Fix it\n\nValueError: invalid mode: 'rU'", "open(__file__, 'rU')", "rU", "r"),
    ],
    ids=lambda text: text[:20],
)
def test_a_find_opens_the_gate_for_the_real_crash_only(repo, tmp_path, message, before, old, new):
    repo.commit("Start", before)
    repo.commit(message, before.replace(old, new))
    real = run_program(tmp_path, before)
    (found,) = mined(repo)
    assert judge(real, [found]).open
    assert found.crash.culprit.source == real.culprit.source
    assert not judge(crash_of(f"{real.type}Of2: something else"), [found]).open
    assert not judge(crash_of("AttributeError: module 'a' has no attribute 'b'"), [found]).open


@pytest.mark.parametrize(
    ("message", "after", "file"),
    [
        ("Use a better clock", TIMER[1], "app.py"),
        ("Fix AttributeError", TIMER[1], "test_app.py"),
        ("Fix AttributeError", TIMER[1] + "\nx = 1" * 100, "app.py"),
        ("Fix ValueError", TIMER[1], "app.py"),
        ("Fix ValueError: handle odd clocks", TIMER[1], "app.py"),
        (f"Document {CLOCK}", "# It may fail.\n" + TIMER[0] + "(", "app.py"),
        ("Raise KeyError: 'a'", TIMER[0] + "\nraise KeyError('a')", "app.py"),
        ("Fix it\n\nConnectionRefusedError: [Errno 111] refused", TIMER[1], "app.py"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_a_small_fix_of_a_crash_is_passed_over(repo, message, after, file):
    repo.commit("Start", TIMER[0], file)
    repo.commit(message, after, file)
    assert mined(repo) == []


def test_a_member_that_merely_went_away_is_not_taken_for_a_missing_one(repo):
    repo.commit("Start", "if job.errors:\n    job.report()")
    repo.commit("Fix AttributeError", "job.finish(quietly=True)")
    assert mined(repo) == []


def test_a_reverted_fix_is_not_learned(repo):
    repo.commit("Start", TIMER[0])
    repo.commit("Fix AttributeError", TIMER[1])
    repo.git("revert", "--no-edit", "HEAD")
    assert mined(repo) == []


def test_an_empty_repository_has_nothing(repo):
    assert mined(repo) == []


def test_nothing_that_the_repository_configures_is_run(repo, tmp_path):
    repo.commit("Start", "m = 1 / n")
    repo.commit(f"Fix {ZERO}", "m = 1 / n if n else 0")
    (repo.path / ".gitattributes").write_text("* diff=x filter=x\n")
    for key in (
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.textconv",
        "filter.x.smudge",
    ):
        repo.git("config", key, f"touch {tmp_path}/ran; cat")
    assert len(mined(repo)) == 1
    assert not (tmp_path / "ran").exists()
