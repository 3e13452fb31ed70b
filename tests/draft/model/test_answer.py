import ast
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendd.base.redact import MARK
from mendd.crash.model import Crash, Frame
from mendd.draft.model.answer import read_answer
from mendd.draft.model.region import find_region, find_regions
from mendd.draft.types import Declined, Site
from support.model_server import fenced

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

SOURCE = '''\
"""Pages."""

import cgi
import os


class Other:
    def title(self):
        return 0


class Page:
    @traced
    def title(self, text):
        """Two
        lines."""
        # Trailing spaces stay.\x20\x20
        words = [
            word for word in text.split()
        ]

        safe = cgi.escape(" ".join(words))
        return safe


print(os.getcwd())
'''
FIXED = SOURCE.replace("cgi.escape", "html.escape").replace("os\n", "os\nimport html\n")
METHOD = FIXED[FIXED.index("    @traced") : FIXED.index("\n\nprint")]
FUNCTION = textwrap.dedent(METHOD)
CODE = "import html\n\n" + FUNCTION
LINE = 'safe = html.escape(" ".join(words))'


def region_of(source, failing, file="app.py"):
    line = source[: source.index(failing)].count("\n") + 1
    crash = Crash(runtime="python", file=file, line=line)
    return find_region(Site(crash=crash, sources={file: source}))


def text_after(answer, region, examples=()):
    change = read_answer(answer, [region], examples)
    return change if isinstance(change, Declined) else change[1]


def read(answer, source=SOURCE, failing="cgi.escape", file="app.py"):
    return text_after(answer, region_of(source, failing, file))


ANSWERS = {
    "plain": fenced(CODE),
    "prose": f"Sure! Here's the fix (finally):\n\n{fenced(CODE)}\n\nIt's `html` now.",
    "no fence": CODE,
    "no fence, with prose": f"Here is the fix:\n\n{CODE}\nThis uses html.escape (it's new).",
    "crlf": fenced(CODE).replace("\n", "\r\n"),
    "tildes": f"~~~py\n{CODE}~~~",
    "fence after prose": f"The fix: {fenced(CODE)}",
    "fence on the last line": f"```\n{CODE.rstrip()}```",
    "in a list": "1. Use this:\n" + textwrap.indent(fenced(CODE), "   "),
    "thoughts": f"<think>\n{fenced(CODE.replace('html', 'wrong'))}\n</think>\n{fenced(CODE)}",
    "original after": f"{fenced(CODE)}\nIt was:\n{fenced(FUNCTION.replace('html', 'cgi'))}",
    "import apart": f"{fenced('import html')}\nand\n{fenced(FUNCTION)}\n{fenced('ls', 'sh')}",
    "usage": fenced(CODE + "\n# Example\nprint(title(None, 'x'))"),
    "usage apart": fenced(CODE) + "\nTry:\n" + fenced("print(Page().title('x'))"),
    "later block cut off": fenced(CODE) + "\n```python\nprint(",
    "whole file": fenced(FIXED),
    "class": fenced("import html\nclass Page:\n" + METHOD),
    "indented": fenced("import html\n" + METHOD),
    "first line lost its indent": fenced("import html\n" + METHOD.lstrip()),
    "two spaces": fenced(CODE.replace("    ", "  ")),
    "tabs": fenced(CODE.replace("    ", "\t")),
    "no decorator": fenced(CODE.replace("@traced\n", "")),
    "no comment": fenced(CODE.replace("    # Trailing spaces stay.  \n", "")),
    "needless imports": fenced("import os, sys\nimport cgi\n" + CODE),
    "one line": fenced(f"import html\n{LINE}"),
    "two lines": fenced(f"import html\n{LINE}\nreturn safe"),
    "diff": fenced(
        "--- a\n+++ b\n@@ -1 +1 @@\n import os\n+import html\n@@ -9 +9 @@\n"
        f"-    {LINE.replace('html', 'cgi')}\n+    {LINE}\n     return safe",
        "diff",
    ),
}


@pytest.mark.parametrize("indent", ["    ", "\t"])
@pytest.mark.parametrize("name", ANSWERS)
def test_every_shape_of_answer_gives_the_same_file(name, indent):
    source, fixed = (text.replace("    ", indent) for text in (SOURCE, FIXED))
    assert read(ANSWERS[name], source) == fixed


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I cannot help with that.",
        "<think>" + fenced(CODE),
        fenced(CODE)[:-20],
        CODE[: CODE.index("words))")],
        fenced(FUNCTION.replace("html", "cgi")),
        fenced("def other(x):\n    safe = html.escape(x)"),
        fenced(f"def title(self, text):\n    # ... existing code\n    {LINE}"),
    ],
)
def test_an_unusable_answer_is_declined(answer):
    assert isinstance(read(answer), Declined)


def test_a_forgotten_import_comes_from_the_example():
    example = "import html\nimport re\n\nprint(html.escape(re.escape('x')))\n"
    assert text_after(fenced(FUNCTION), region_of(SOURCE, "cgi.escape"), [example]) == FIXED


def test_a_guard_given_with_one_line_takes_no_neighbour_with_it():
    source = "def f(rows):\n\tmean = sum(rows) / len(rows)\n\treturn mean\n"
    answer = "if not rows:\n    return 0\nmean = sum(rows) / len(rows)"
    expected = source.replace("\tmean =", "\tif not rows:\n\t\treturn 0\n\tmean =")
    assert read(answer, source, "mean =") == expected


def test_a_failing_decorator_can_be_dropped():
    source = "import asyncio\n\n@asyncio.coroutine\ndef f():\n    yield from g()\n"
    after = read(fenced("async def f():\n    await g()"), source, "@asyncio")
    assert after == "import asyncio\n\nasync def f():\n    await g()\n"


def test_a_new_helper_comes_along():
    source = "class A:\n    def f(self, x):\n        return old(x)\n"
    answer = "def new(x):\n    return x * 2\n\ndef f(self, x):\n    return new(x)"
    expected = "def new(x):\n    return x * 2\n\n\n" + source.replace("old", "new")
    assert read(answer, source, "old") == expected


TOP = "import os\nfrom collections import deque, Set\n\nROOT = os.getcwd()\n\ndef f():\n    pass\n"
SPLIT = "from collections import deque\nfrom collections.abc import Set"
TOP_FIXED = TOP.replace("from collections import deque, Set", SPLIT)


@pytest.mark.parametrize(
    "code", [SPLIT, TOP_FIXED, TOP_FIXED.partition("\ndef")[0] + "\nprint(Set)"]
)
def test_top_level_code_is_patched_in_place(code):
    assert read(fenced(code), TOP, "from collections") == TOP_FIXED


def test_a_huge_function_in_a_large_module_shows_and_changes_little():
    steps = "".join(f"    total += step({n})\n" for n in range(2000))
    source = f"def f(total):\n{steps}    return total\n"
    region = region_of(source, "step(700)")
    assert len(region.shown) < 20
    answer = textwrap.dedent("\n".join(region.shown)).replace("step(700)", "stride(700)")
    assert text_after(fenced(answer), region) == source.replace("step(700)", "stride(700)")


def test_secrets_come_back_and_cannot_be_copied():
    source = 'def f():\n    return old(password="hunter2", token="abc123xyz")\n'
    region = region_of(source, "old")
    shown = "\n".join(region.shown).replace("old", "new")
    assert "hunter2" not in shown
    assert text_after(shown, region) == source.replace("old", "new")
    assert "copies" in text_after(shown.replace("new(", f'new("{MARK}1_", '), region).reason
    assert "alters" in text_after(shown.replace(f"{MARK}1_", "..."), region).reason


SCRIPT = """\
'use strict';
const fs = require('fs');

class Shop {
\ttotal(items) {
\t\tconst text = `}${items.length}`; // }
\t\tif (text) {
\t\t\tlog(util.isArray(items));
\t\t}
\t\treturn text;
\t}
}
"""
SCRIPT_FIX = """\
const assert = require('assert');
total(items) {
  const text = `}${items.length}`; // }
  if (text) {
    log(Array.isArray(items, assert));
  }
  return text;
}
console.log(total([]));
"""


def test_javascript_is_patched_too():
    expected = SCRIPT.replace("util.isArray(items", "Array.isArray(items, assert")
    expected = expected.replace("'fs');\n", "'fs');\nconst assert = require('assert');\n")
    assert read(fenced(SCRIPT_FIX, "js"), SCRIPT, "util.", "app.js") == expected
    cut = SCRIPT_FIX.partition("  return")[0]
    assert isinstance(read(cut, SCRIPT, "util.", "app.js"), Declined)


NOISE = ["```", "```python", "<think>", "</think>", '"""', "(", "}", "@x", "\t", "\0", "+", "-", ""]
NOISE += ["@@", "import", "from a import (", "def title(", "# Example", "\\", "\x0c", "\ud800"]


@seeded
@given(st.lists(st.sampled_from([*CODE.split("\n"), *NOISE]), max_size=25))
def test_any_answer_is_declined_or_parses_and_spares_the_rest(lines):
    after = read("\n".join(lines))
    if not isinstance(after, Declined):
        ast.parse(after)
        assert "class Other:\n    def title(self):\n        return 0\n" in after
        assert after.endswith("print(os.getcwd())\n")


@seeded
@given(st.sampled_from(list(ANSWERS.values())), st.integers(0, 400), st.sampled_from(NOISE))
def test_a_damaged_answer_is_declined_or_parses(answer, at, noise):
    for damaged in (answer[:at], answer[:at] + noise + answer[at:]):
        after = read(damaged)
        assert isinstance(after, Declined) or ast.parse(after)


@seeded
@given(st.lists(st.sampled_from([*SCRIPT_FIX.split("\n"), *NOISE, "`", "/*"]), max_size=15))
def test_any_javascript_answer_spares_the_top_of_the_file(lines):
    after = read("\n".join(lines), SCRIPT, "util.", "app.js")
    assert isinstance(after, Declined) or after.startswith("'use strict';\nconst fs")


LOOP = """\
def count(rows, limit):
    total = 0
    for row in rows:
        name = row.name
        if row.size > limit:  # too large
            total += 1

            note(name)
        elif (
            row.kind.lower() == "a"
            and total
        ):
            total += 2
    return total
"""
TEST = "        if row.size > limit:  # too large\n"
BODY = "            total += 1\n\n            note(name)\n"
HEAD = LOOP[: LOOP.index(TEST)]


@pytest.mark.parametrize(
    ("failing", "answer", "old", "new"),
    [
        ("row.size", "if (row.size or 0) > limit:  # too large", "row.size", "(row.size or 0)"),
        (
            "row.size",
            f"if row.size is None:\n    continue\n{TEST.strip()}",
            TEST,
            f"        if row.size is None:\n            continue\n{TEST}",
        ),
        (
            "row.size",
            f"if row.size > 0 and limit is None:\n    limit = row.size\n{TEST.strip()}",
            TEST,
            f"        if row.size > 0 and limit is None:\n            limit = row.size\n{TEST}",
        ),
        ("row.size", HEAD + TEST.replace("limit", "int(limit)"), "> limit", "> int(limit)"),
        ("row.size", HEAD.replace("= 0", "= limit = 0") + TEST, "= 0", "= limit = 0"),
        (
            "row.size",
            f"if row.size is not None:\n    {TEST.strip()}",
            TEST + BODY,
            "        if row.size is not None:\n" + textwrap.indent(TEST + BODY, "    "),
        ),
        (
            "row.name",
            f"name = getattr(row, 'a', '')\n{TEST.strip()}",
            "row.name",
            "getattr(row, 'a', '')",
        ),
        ("in rows", "for row in rows or []:", "in rows", "in rows or []"),
        (
            "row.kind",
            'elif row.kind and row.kind.lower() == "a" and total:',
            LOOP[LOOP.index("elif") : LOOP.index("\n            total += 2")],
            'elif row.kind and row.kind.lower() == "a" and total:',
        ),
    ],
)
def test_an_answer_may_end_on_a_line_that_opens_a_block(failing, answer, old, new):
    assert read(fenced(answer), LOOP, failing) == LOOP.replace(old, new)


@pytest.mark.parametrize(
    "answer",
    [
        "def count(rows, limit):\n    total = 1\n    for row in rows:",
        f"{TEST}            total += 1\n            with something_else_entirely():",
    ],
)
def test_an_answer_that_stops_anywhere_else_is_declined(answer):
    assert isinstance(read(fenced(answer), LOOP, "row.size"), Declined)


def test_javascript_may_end_on_a_line_that_opens_a_block():
    source = "function f(a) {\n  let n = 0;\n  if (a.b.c) {\n    n += 1;\n  }\n  return n;\n}\n"
    fixed = source.replace("a.b.c", "a.b?.c")
    for answer in ("if (a.b?.c) {", fixed.partition("\n    n +=")[0]):
        assert read(fenced(answer, "js"), source, "a.b.c", "app.js") == fixed


FILES = {
    "shop.py": """\
import os


def price(item, rate):
    return item.cost * rate


def total(items):
    return sum(price(item, os.getenv("RATE")) for item in items)
""",
    "main.py": "from shop import total\n\nprint(total(load()))\n",
}
PRICE, TOTAL = FILES["shop.py"].split("\n\n\n")[1:]
NEW_PRICE = PRICE.replace("* rate", "* Decimal(rate)")
NEW_TOTAL = TOTAL.replace('"RATE"', '"RATE", 1')
BOTH = f"import os\nfrom decimal import Decimal\n\n\n{NEW_PRICE}\n\n\n{NEW_TOTAL}"


def read_with_callers(*blocks):
    places = [("main.py", 3), ("shop.py", 9), ("shop.py", 9), ("shop.py", 5)]
    frames = tuple(Frame(file=file, line=line, own=True) for file, line in places)
    crash = Crash(runtime="python", frames=frames, file="shop.py", line=5)
    regions = find_regions(Site(crash=crash, sources=FILES))
    assert [region.failing + 1 for region in regions] == [5, 9, 3]
    return read_answer("\n".join(map(fenced, blocks)), regions)


@pytest.mark.parametrize(
    ("blocks", "file", "old", "new"),
    [
        ([NEW_TOTAL], "shop.py", TOTAL, NEW_TOTAL),
        ([PRICE, NEW_TOTAL], "shop.py", TOTAL, NEW_TOTAL),
        ([NEW_TOTAL.splitlines()[1]], "shop.py", TOTAL, NEW_TOTAL),
        ([f"-{TOTAL.splitlines()[1]}\n+{NEW_TOTAL.splitlines()[1]}"], "shop.py", TOTAL, NEW_TOTAL),
        ([BOTH], "shop.py", FILES["shop.py"], BOTH),
        (["print(total(load() or []))"], "main.py", "load()", "load() or []"),
        ([NEW_TOTAL, "print(total([]))"], "shop.py", TOTAL, NEW_TOTAL),
    ],
)
def test_a_caller_may_be_changed(blocks, file, old, new):
    assert read_with_callers(*blocks) == (file, FILES[file].replace(old, new))


def test_a_change_to_two_files_is_declined_whole():
    diff = "-print(total(load()))\n+print(total(load() or []))"
    assert "more than one file" in read_with_callers(NEW_TOTAL, diff).reason
