"""What is a repair, and what is a choice. The programs are model-made."""

import pytest
from msgspec.structs import replace

from mendd.crash.model import Crash
from mendd.draft.nature import nature_of
from mendd.draft.nature.edits import MAX_CHANGE
from mendd.draft.types import Draft
from mendd.store.precedent import Precedent

READ = "import acme | -acme.read(1) | +acme.load(1)"
METHOD = "import acme | -acme.Client().pull(1) | +acme.Client().fetch(1)"
KEYWORD = "import acme | -acme.load(src=1) | +acme.load(source=1)"
ABC = "-import collections | +import collections.abc | -collections.Set | +collections.abc.Set"
ESCAPE = "-import acme | +import html | t = 'a' | -acme.escape(t) | +html.escape(t, quote=False)"
DROP = "import acme | x = 1 | -acme.load(1, loop=x) | +acme.load(1)"
HAS_KEY = "d = {} | -d.has_key(1) | +1 in d"
HALF = "n = 4 | -range(n / 2) | +range(n // 2)"
ASYNC = "-def f(async): return async | +def f(async_): return async_"
COPY = "d = {1: 0, 2: 0} | -for k in d: | +for k in list(d): | "
VERSIONS = (
    "import acme, sys | if sys.version_info > (3,): | -    acme.read() | +    acme.load() | else:"
)
LOOP = "import asyncio | x = 1 | -asyncio.Lock(loop=x) | +asyncio.Lock()"
B64 = "import base64 | -base64.encodestring(b'') | +base64.encodebytes(b'')"
PROBE = " | def f(c): |     if hasattr(c, 'pull'): return c.pull() |     "
OWN = "class Own: |     def pull(self): pass | "
ELEMENT = "import xml.etree.ElementTree as ET | e = ET.Element('a') | -e.getiterator() | +e.iter()"
FLAGS = "import re | -re.compile('a(?i)') | +re.compile('(?i)a')"
REPAIR, CHOICE = "", "nobody vouches"
OTHER, LEFT, INPUT = "make exactly", "leaves the same", "other input"


def check(nature, objection):
    assert nature.choice == bool(objection), nature.why
    assert objection in nature.why
    assert bool(nature.decides) == nature.choice


@pytest.mark.parametrize(
    ("lesson", "draft", "objection"),
    [
        (READ, "import acme as a | -print(a.read(2, 3)) | +print( a.load(2,3) )  # new", REPAIR),
        (READ, "-from acme import read | +from acme import load | -read() | +load()", REPAIR),
        (READ, "-from acme import read | +from acme import load as read | read()", REPAIR),
        (READ, "-from acme import read | +from acme import load", REPAIR),
        (METHOD, "import acme | c = acme.Client() | -c.pull() | +c.fetch()", REPAIR),
        (KEYWORD, "import acme | -acme.load(2, src=3) | +acme.load(2, source=3)", REPAIR),
        (ABC, "-from collections import Sized, Set | +from collections.abc import Sized, Set", ""),
        ("+import json | json.dumps(1)", "+import json | json.loads('1')", REPAIR),
        ("total = 1 | -totl | +total", "total = 2 | -print(totl) | +print(total)", REPAIR),
        (ASYNC, "-def g(a, async=1): pass | +def g(a, async_=1): pass", REPAIR),
        # Something else is changed too, or instead.
        (READ, READ + " | -x = 1 | +x = 2", OTHER),
        (READ, READ + " | -x = 1", OTHER),
        (READ, READ + " | +import os", OTHER),
        (READ, "-import os | " + READ, OTHER),
        (READ, READ + " | if 1: |     a = 1 | -    b = 2 | +b = 2", OTHER),
        (READ, READ + " | -a = 1 | b = 2 | +a = 1", OTHER),
        (READ, READ + " | -def f(a=1): pass | +def f(a=2): pass", OTHER),
        (READ, READ + " | -@acme.dump | def f(): pass", OTHER),
        (READ, "import acme | -acme.read(1) | +acme.load(2)", OTHER),
        (READ, "import acme | -acme.read(1) | +acme.dump(1)", OTHER),
        (READ, "import acme | -acme.read(1) | +acme.load(1, strict=True)", OTHER),
        (
            METHOD,
            METHOD + " | class Own: |     def pull(s): | -        s.pull() | +        s.fetch()",
            OTHER,
        ),
        (KEYWORD, "import acme | -acme.dump(src=1) | +acme.dump(source=1)", OTHER),
        (
            "import acme | -acme.float(1) | +float(1)",
            "import acme | -acme.float(acme.max) | +float(max)",
            OTHER,
        ),
        (ASYNC, ASYNC + " | if 1: |     a = 1 | -    b = 2 | +b = 2", OTHER),
        # The name is still used.
        (READ, READ + " | def later(): acme.read(2)", LEFT),
        (READ, READ + " | def later(): from acme import read", LEFT),
        (METHOD, METHOD + " | def later(c): c.pull()", LEFT),
        (KEYWORD, KEYWORD + " | def later(): acme.load(src=2)", LEFT),
        (ASYNC, ASYNC + " | f(**{'async': 1})", LEFT),
        (METHOD, METHOD + " | getattr(1, 'pull', None)", LEFT),
        (READ, VERSIONS + " |     acme.read(2)", REPAIR),
        (READ, VERSIONS + " |     pass | if sys.version_info > (3,): acme.read(2)", LEFT),
        (READ, READ + " | def f(): |     if sys.version_info[0] < 3: acme.read(2)", REPAIR),
        (READ, READ + " | def f(): |     if six.PY2 or x: acme.read(2)", LEFT),
        (READ, READ + " | def f(): |     if sys.version_info < (3,) or x: acme.read(2)", LEFT),
        (METHOD, METHOD + " | def f(c): c.pull() if hasattr(c, 'pull') else c.get()", REPAIR),
        (METHOD, METHOD + " | def f(c): c.fetch() if hasattr(c, 'fetch') else c.pull()", REPAIR),
        (METHOD, METHOD + " | def f(c): |     if hasattr(c, 'pull'): c.pull()", LEFT),
        (METHOD, METHOD + PROBE + "return c.get()", REPAIR),
        (METHOD, METHOD + PROBE + "return False", LEFT),
        (METHOD, METHOD + PROBE + "print('skipped')", LEFT),
        (METHOD, METHOD + " | def f(c): c.pull() if hasattr(c, 'name') else 0", LEFT),
        (READ, READ + " | try: acme.read(2) | except AttributeError: acme.load(2)", REPAIR),
        (READ, READ + " | try: acme.read(2) | except AttributeError: print('skipped')", LEFT),
        # The line is not shown to be wrong for every input.
        ("x = None | -x.pull() | +x.fetch()", None, CHOICE),
        ("x = 'a' | -x.append('b') | +x.join('b')", None, INPUT),
        ("import datetime as d | -d.date.min.timestamp() | +d.date.min.toordinal()", None, INPUT),
        ("import acme | c = acme.Client() | -c.email | +c.name", None, INPUT),
        (METHOD, "class Old: |     def pull(self): pass | " + METHOD, INPUT),
        (
            METHOD,
            "import acme | def f(c): | -    c.pull() | +    c.fetch() | f(acme.Client())",
            INPUT,
        ),
        ("rate = 1 | -discount | +rate", None, INPUT),
        ("-rate = 1 | +discount = 1 | discount", None, CHOICE),
        ("class C: | -    def push(s): pass | +    def pull(s): pass | C().pull()", None, CHOICE),
        ("import acme | c = acme.Client() | -c.net = 1 | +c.gross = 1 | c.gross", None, OTHER),
        ("d = {'b': 1} | -d['a'] | +d['b']", None, CHOICE),
        (METHOD, METHOD.replace("Client", "Socket"), "something else"),
        (KEYWORD.replace("src", "source_ms"), None, "unit"),
        # It does more than rename.
        (ESCAPE, None, CHOICE),
        (DROP, None, CHOICE),
        (HALF, None, CHOICE),
        ("import acme | -acme.read(1, 2) | +acme.load(2, 1)", None, CHOICE),
        (READ + " | -acme.dump(1) | +acme.total(1)", None, CHOICE),
        ("-print 1 | +print(1)", None, CHOICE),
        (ASYNC, "async_ = 1 | " + ASYNC, CHOICE),
        ("-xrange(1) | +range(1)", None, "Python 2"),
        ("-import Queue | +import queue | -Queue.Queue() | +queue.Queue()", None, "Python 2"),
        (
            "-import copy_reg | +import copyreg | -copy_reg.pickle | +copyreg.pickle",
            None,
            "Python 2",
        ),
    ],
)
def test_with_an_unmarked_precedent(judge, lesson, draft, objection):
    nature = judge(draft or lesson, judge.teach(lesson))
    check(nature, objection)
    assert not nature.equivalent_to


@pytest.mark.parametrize(
    ("lesson", "draft", "objection"),
    [
        (ESCAPE, ESCAPE.replace("(t", "(t.strip() + 'b'"), REPAIR),
        (DROP, "import acme | -acme.load(source=2, loop=acme.total()) | +acme.load(source=2)", ""),
        (HAS_KEY, "e = {} | -print(e.has_key('a' * 2)) | +print('a' * 2 in e)", REPAIR),
        (HALF, "-range(len('ab') / 1) | +range(len('ab') // 1)", REPAIR),
        ("-xrange(1) | +range(1)", "-list(xrange(2, 3)) | +list(range(2, 3))", REPAIR),
        ("-print 1 | +print(1)", "-print 'a', 2 | +print('a', 2)", REPAIR),
        (LOOP, LOOP.replace("Lock", "Event"), REPAIR),
        (B64, B64 + " | -base64.decodestring(b'') | +base64.decodebytes(b'')", REPAIR),
        (B64, B64 + " | -base64.b64decode(b'') | +base64.decodebytes(b'')", OTHER),
        (METHOD, OWN + METHOD + " | Own().pull()", REPAIR),
        (ELEMENT, ELEMENT.replace("Element('a')", "ElementTree(ET.Element('a'))"), REPAIR),
        (
            FLAGS,
            "import re | p = 'b' | -re.compile(p + '$(?ms)') | +re.compile('(?ms)' + p + '$')",
            "",
        ),
        (FLAGS, "import re | -re.compile('b(?ms)') | +re.compile('(?m)b')", OTHER),
        (FLAGS, "import re | -re.compile('b(?i)') | +re.compile('(?i)c')", OTHER),
        # Part of the precedent's change is left out.
        (ESCAPE, ESCAPE.replace(", quote=False", ""), OTHER),
        (ESCAPE, ESCAPE.replace("False", "True"), OTHER),
        (ESCAPE, "-from acme import escape | +from html import escape | escape('a')", OTHER),
        (READ + " | -x = 100 | +x = 1", READ, OTHER),
        (READ + " | +acme.dump()", READ, OTHER),
        # It is made where the precedent gives no ground for it.
        (HALF, HALF + " | -n / 3 | +n // 3", OTHER),
        (HALF, HALF + " | -range(n / 3) | +range(n // 3)", OTHER),
        (METHOD, OWN + METHOD + " | -Own().pull() | +Own().fetch()", OTHER),
        (
            METHOD.replace("pull", "pop"),
            METHOD.replace("pull", "pop") + " | -[1].pop() | +[1].fetch()",
            OTHER,
        ),
        (HAS_KEY, "d = {} | -d.has_key(1) | +d in 1", OTHER),
        (DROP, DROP.replace("load", "dump"), OTHER),
        # The fault is another.
        (HAS_KEY, "d = [] | -d.has_key(1) | +1 in d", CHOICE),
        (METHOD, METHOD.replace("Client", "Socket"), "something else"),
        ("x = 1 | -'a' + x | +'a' + str(x)", "x = None | -'a' + x | +'a' + str(x)", CHOICE),
        ("d = {} | -d['a'] | +d.get('a', 0)", "d = {} | -d['b'] | +d.get('b', 0)", CHOICE),
    ],
)
def test_with_an_equivalent_precedent(judge, lesson, draft, objection):
    precedent = judge.teach(lesson, "equivalent")
    nature = judge(draft, precedent)
    check(nature, objection)
    assert nature.equivalent_to == ("" if objection else precedent.id)


def test_a_neighbour_that_moved_the_same_way_is_a_repair_by_its_shape_alone(judge):
    nature = judge(ABC.replace("Set", "Sized"), judge.teach(ABC, "equivalent"))
    assert (nature.choice, nature.equivalent_to) == (False, "")


def test_a_choice_stays_one_and_so_does_its_unmarked_twin(judge):
    marked, twin = judge.teach(READ, "choice"), judge.teach(READ + " | acme.dump()")
    assert judge(READ, marked).choice
    assert judge(READ, twin, others=[marked]).choice
    assert not judge(READ, twin, others=[judge.teach(KEYWORD, "choice")]).choice


@pytest.mark.parametrize(("mark", "why"), [("choice", "marked as a choice"), ("", CHOICE)])
def test_the_reason_is_one_that_an_exact_copy_would_not_have_lifted(judge, mark, why):
    lesson = judge.teach("d = {} | -d['a'] | +d.get('a', 0)", mark)
    check(judge("d = {} | -d['a'] | +d.get('a', 1)", lesson), why)


def test_only_a_precedent_that_the_draft_came_from_vouches_for_it(judge):
    assert judge(DROP, judge.teach(READ), others=[judge.teach(DROP, "equivalent")]).choice
    assert judge(READ).choice


def test_a_doubt_makes_a_choice(judge):
    nature = judge(READ, judge.teach(READ, "equivalent"), doubt="it looks odd")
    assert (nature.choice, nature.why) == (True, "it looks odd")


@pytest.mark.parametrize(
    ("body", "holds"),
    [
        ("    if not d[k]: del d[k]", True),
        ("    print(d.pop(k))", True),
        ("    d[k + 10] = 0", False),
        ("    del d[k] |     d[k + 10] = d[k + 11] = 0", False),
        ("    d.pop(k + 1, None)", False),
        ("    k = 2 |     d.pop(k, None)", False),
        ("    del d[k] |     grow()", False),
        ("    del d[k] |     print(len(d))", False),
    ],
)
def test_a_loop_over_a_copy_is_the_same_if_it_only_deletes(judge, body, holds):
    lesson = judge.teach(COPY + "    del d[k]", "equivalent", "loop-only-deletes")
    draft = "def grow(): d[8] = d[9] = 0 | " + COPY + body
    check(judge(draft, lesson), "" if holds else "condition")


def test_an_unknown_condition_never_holds(judge):
    check(judge(READ, judge.teach(READ, "equivalent", "full-moon")), "condition")


@pytest.mark.parametrize(
    ("edit", "objection"),
    [
        (READ, REPAIR),
        (READ + " | +print(1)", CHOICE),
        (READ + " | acme.read", LEFT),
        (DROP, CHOICE),
    ],
)
def test_a_persons_edit_is_its_own_precedent(judge, edit, objection):
    check(judge(edit, drafter="person"), objection)


@pytest.mark.parametrize(
    ("runtime", "after", "choice"),
    [
        ("node", "const b = fs.existsSync(other);\n", False),
        ("node", "const b = fs.existsSync(path);\n", True),
        ("node", "const b = fs.existsSync(other); /*\n", True),
        ("perl", "const b = fs.existsSync(other);\n", True),
        ("python", "const b = fs.existsSync(other);\n", True),
    ],
)
def test_other_languages_are_compared_by_their_tokens_or_not_at_all(runtime, after, choice):
    crash = Crash(runtime=runtime, type="TypeError", message="fs.has is not a function")
    sides = {"before": "let a = fs.has(p);\n", "after": "let a = fs.existsSync(p);\n"}
    lesson = Precedent(id="p", crash=crash, author="a", origin="taught", **sides)
    before = "const b = fs.has(other);\ngo();\n"
    draft = Draft(
        drafter="model", file="a", before=before, after=after + "go();\n", precedents=("p",)
    )
    assert nature_of(draft, crash, [replace(lesson, meaning="equivalent")]).choice == choice
    assert nature_of(draft, crash, [lesson]).choice


def test_a_change_too_large_to_compare_is_a_choice(judge):
    nature = judge(f"{READ} | +# {'x' * MAX_CHANGE}", judge.teach(READ, "equivalent"))
    check(nature, "can compare")
