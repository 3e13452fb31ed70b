import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendd.crash.model import Crash, Frame
from mendd.errors import MenddError
from mendd.lessons.lesson import crash_in
from mendd.store.exchange import dump, parse
from support.lessons import CLOCK, ZERO, crash_of, learn, log_of, run_program

PROGRAM = '''\
"""A report."""
import json
import os
import time

LIMIT = 10
SIZES = []


def banner():
    return json.dumps("report")


class Stats:
    unit = "ms"

    def __init__(self):
        self.where = os.getcwd()

    def mean(self, rows):
        print("averaging")
        label = "mean"
        total = sum(rows)
        return total / len(rows)


def main():
    Stats().mean(SIZES)


main()
'''
GUARD = ("        total =", "        if not rows:\n            return 0\n        total =")
UNRELATED = [
    ("LIMIT = 10", "LIMIT = 20"),
    ('"report")', '"summary")'),
    ("averaging", "working"),
    ('label = "mean"', 'label = "average"'),
    ("import os\n", "import os\nimport sys\n"),
    ("def main", "def extra():\n    return 1\n\n\ndef main"),
    ("A report.", "The report."),
]


def edited(text, *edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    return run_program(tmp_path_factory.mktemp("service"), PROGRAM)


def test_the_excerpt_is_the_failing_method_under_its_class(crash):
    lesson = learn(crash, PROGRAM, edited(PROGRAM, GUARD))
    method = PROGRAM[PROGRAM.index("    def mean") : PROGRAM.index("\n\ndef main")]
    assert lesson.before == f"class Stats:\n\n{method}"
    assert lesson.after == edited(lesson.before, GUARD)
    assert lesson.before.split("\n")[lesson.crash.line - 1].strip() == "return total / len(rows)"
    assert [frame.line for frame in lesson.crash.frames] == [lesson.crash.line]


FIXES = {
    "guard": [GUARD],
    "in the caller": [("    Stats().mean(SIZES)", "    if SIZES:\n        Stats().mean(SIZES)")],
    "at the value": [("SIZES = []", "SIZES = [0]")],
    "wrapped": [
        (
            "        return total / len(rows)",
            "        try:\n            return total / len(rows)\n\n"
            "        except ZeroDivisionError:\n            return 0",
        )
    ],
    "helper and import": [
        ("total / len(rows)", "ratio(total, len(rows))"),
        ("class Stats", "def ratio(a, b):\n\n    return a / b if b else math.nan\n\n\nclass Stats"),
        ("import time\n", "import math\nimport time\n"),
    ],
    "new method": [
        ("total / len(rows)", "total / self.size(rows)"),
        ("    def mean", "    def size(self, of):\n        return len(of) or 1\n\n    def mean"),
    ],
}


@pytest.mark.parametrize("fix", FIXES)
def test_focus_keeps_the_whole_fix_and_nothing_else(crash, fix, tmp_path):
    fixed = edited(PROGRAM, *FIXES[fix])
    assert run_program(tmp_path, fixed) is None
    alone = learn(crash, PROGRAM, fixed)
    focused = learn(crash, PROGRAM, edited(fixed, *UNRELATED), focus=True)
    assert (focused.before, focused.after, focused.id) == (alone.before, alone.after, alone.id)


def test_focus_keeps_the_same_fix_elsewhere_and_the_import_it_replaced():
    before = "import cgi\n\nN = 1\n\ndef a(x):\n    return cgi.escape(x)\n\n"
    before += "def b(y):\n    return '<' + cgi.escape(y)\n"
    crash = crash_of(CLOCK, "return cgi.escape(x)", 6)
    lesson = learn(crash, before, edited(before, ("cgi", "html"), ("N = 1", "N = 2")), focus=True)
    assert lesson.before == before.replace("N = 1\n\n", "")
    assert lesson.after == lesson.before.replace("cgi", "html")


@pytest.mark.parametrize("unit", ["def greet(to):", "class Greeter:"])
def test_focus_keeps_the_decorator_that_took_the_place_of_another(unit):
    before = f"from acme import Page, viewfunction\n\n\n@viewfunction\n{unit}\n    x = Page()\n"
    error = "ImportError: cannot import name 'viewfunction' from 'acme'"
    crash = crash_of(error, "from acme import Page, viewfunction")
    lesson = learn(crash, before, before.replace("viewfunction", "pass_page"), focus=True)
    assert "@pass_page" in lesson.after


@pytest.mark.parametrize(
    ("before", "fix"),
    [
        (
            "from dataclasses import dataclass\n@dataclass\nclass Cart:\n    items: list = []\n",
            [("= []", "= field(default_factory=list)"), ("t dataclass", "t dataclass, field")],
        ),
        (
            "import time\nticks = time.clock_ms()\nseconds = ticks / 1000\n",
            [("clock_ms", "monotonic"), (" / 1000", "")],
        ),
        (
            "from cgi import escape\ndef cell(text):\n    return escape(text)\n",
            [("from cgi import escape", "import html"), ("escape(text", "html.escape(text, False")],
        ),
        (
            "class Tag:\n    def __eq__(self, other): return True\nseen = {Tag()}\n",
            [("True\n", "True\n    def __hash__(self): return 0\n")],
        ),
    ],
    ids=["in a class's body", "where the result is used", "at the import's use", "in the type"],
)
def test_focus_keeps_the_part_of_a_fix_that_is_away_from_the_failing_line(before, fix, tmp_path):
    crash, fixed = run_program(tmp_path, f"{before}\nN = 1\n"), edited(before, *fix)
    lesson = learn(crash, f"{before}\nN = 1\n", f"{fixed}\nN = 2\n", focus=True)
    assert lesson.after.split() == fixed.split()


def test_a_change_that_misses_the_crash_teaches_nothing(crash):
    with pytest.raises(MenddError, match="concerns the crash"):
        learn(crash, PROGRAM, edited(PROGRAM, *UNRELATED[:3]), focus=True)
    with pytest.raises(MenddError, match="Nothing changed"):
        learn(crash, PROGRAM, "\ufeff" + PROGRAM.replace("\n", "\r\n") + "\r\n")


def test_one_fix_has_one_id_wherever_it_was_made():
    error = "ImportError: cannot import name 'gcd' from 'fractions' ({}/lib/fractions.py)"
    old, new = "from fractions import gcd\n", "from math import gcd\n"
    here = learn(crash_of(error.format("/usr"), old.strip()), old, new)
    crash = crash_of(error.format("/home/bob"), old.strip(), 40, "/srv/app/other.py")
    there = learn(crash, f"X = 1\r\n{old}", f"X = 1\r\n{new}", author="bob", project="blog")
    assert here.id == there.id
    assert "/home/bob" not in dump(there)


def test_secrets_are_not_stored():
    old = 'send("plum-tree-42", password="hunter2-x9", n=a / b)'
    crash = crash_of("ValueError: bad plum-tree-42", old)
    new = old.replace("a / b", "a")
    lesson = learn(crash, old, new, secrets=["plum-tree-42"], evidence="used plum-tree-42")
    assert "plum" not in dump(lesson) and "hunter2" not in dump(lesson)
    assert lesson.crash.line == 1 and ast.parse(lesson.after)


def test_a_syntax_error_and_javascript_are_cut_by_lines():
    padding = "".join(f"n{n} = {n};\n" for n in range(50))
    frame = Frame(file="a.js", line=51, source="go(user.name", own=True)
    for runtime in ("python", "node"):
        crash = Crash(runtime=runtime, type="SyntaxError", frames=(frame,), cause="code")
        old, new = (f"{padding}go(user.name{end}\n{padding}" for end in ("", ")"))
        lesson = learn(crash, old, new.replace("n2 = 2", "n2 = 3"), focus=True)
        assert lesson.before.split("\n")[lesson.crash.line - 1] == "go(user.name"
        assert lesson.after == lesson.before.replace("name", "name)")
        assert lesson.before.count("\n") <= 7


def test_a_log_from_an_installed_package_is_placed_in_the_file_given():
    path = "/opt/env/lib/python3.11/site-packages/shop/stats.py"
    crash = crash_in(log_of(ZERO, "return total / len(rows)", 300, path).encode(), PROGRAM)
    assert (crash.cause, crash.file) == ("code", "stats.py")


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=4), st.booleans())
def test_any_edit_that_parses_gives_excerpts_that_parse(crash, copies, focus):
    lines = edited(PROGRAM, GUARD).split("\n")
    for to, source in copies:
        attempt = [*lines[:to], lines[source], *lines[to + source % 2 :]]
        try:
            ast.parse("\n".join(attempt))
        except SyntaxError:
            continue
        lines = attempt
    lesson = learn(crash, PROGRAM, "\n".join(lines), focus=focus)
    assert ast.parse(lesson.before) and ast.parse(lesson.after)
    assert parse(dump(lesson), "file") == [lesson]
