import textwrap

import pytest
from msgspec.structs import replace

from mendd.learn.rules.check import disproof
from mendd.learn.rules.fixes import fixed
from mendd.learn.rules.writing import retire, verify
from support.past import rewrite
from support.rules import clock_fix, sides

# Two fixes, other code whose marked lines the rule must flag, and a piece of that code once fixed.
LESSONS = {
    "a removed function": (
        "import time\n-start = time.clock()\n+start = time.perf_counter()",
        "-from time import clock\n+from time import perf_counter\n-clock()\n+perf_counter()",
        """
        import time as t
        # time.clock()
        print("time.clock()", t.time())
        t.clock()  # !
        def f(time): return time.clock()
        now = t.clock if hasattr(t, "clock") else t.time
        """,
        "t.perf_counter()  # !",
    ),
    "members that moved": (
        "import collections\n+import collections.abc\n"
        "-collections.Mapping\n+collections.abc.Mapping",
        "-from collections import Iterable\n+from collections.abc import Iterable\nprint(Iterable)",
        """
        from collections import OrderedDict, Sequence  # !
        print(OrderedDict, Sequence)
        try:
            from collections.abc import Mapping
        except ImportError:
            from collections import Mapping
        """,
        "from collections.abc import Sequence",
    ),
    "a removed module": (
        "-import Queue\n+import queue\n-Queue.Queue()\n+queue.Queue()",
        "-from Queue import Queue\n+from queue import Queue\nQueue(1)",
        "def f():\n    import Queue  # !\n    return Queue.Queue()\n"
        "def g():\n    from queue import Queue\n    return Queue()",
        "queue.Queue()",
    ),
    "a removed builtin": (
        "-print(xrange(3))\n+print(range(3))",
        "-for n in xrange(2): pass\n+for n in range(2): pass",
        "print(xrange(1))  # !\ndef f(xrange): return xrange(1)",
        "print(range(1))",
    ),
    "a removed method": (
        "d = {}\n-print(d.iteritems())\n+print(d.items())",
        "seen = {}\n-for k, v in seen.iteritems(): pass\n+for k, v in seen.items(): pass",
        "import six\ndef f(d):\n    six.iteritems(d)\n    return d.iteritems()  # !",
        "return d.items()",
    ),
    "a removed keyword": (
        "import json\n-json.loads('1', encoding='utf-8')\n+json.loads('1')",
        "import json\nt = '2'\n-print(json.loads(t, encoding='ascii'))\n+print(json.loads(t))",
        "from json import loads\nloads(a, strict=False, encoding=e)  # !\nloads(a)",
        "loads(a, strict=False)",
    ),
    "a mean of nothing": (
        "def mean(xs):\n+    if not xs:\n+        return 0\n    return sum(xs) / len(xs)\nmean([])",
        "def rate(n, rows):\n-    return n / len(rows)\n+    return n / len(rows) if rows else 0\n"
        "rate(1, [])",
        """
        def latent(total, jobs):
            return total / len(jobs)  # !
        def guarded(total, jobs):
            if len(jobs) == 0:
                raise ValueError
            return total / len(jobs)
        def other(a, b):
            return a / b
        """,
        "if not jobs:",
    ),
    "a key that may be missing": (
        "c = {}\n-print(c['port'])\n+print(c.get('port', 80))",
        "def f(o):\n-    return o['port']\n+    return o.get('port', 80)\nf({})",
        """
        def f(settings):
            settings["port"] = settings["host"]
        def g(settings):
            return settings["port"]  # !
        def h(settings):
            return settings["port"] if "port" in settings else 1
        """,
        'settings.get("port", 80)',
    ),
    "any key of one mapping": (
        "import sys\n-sys.modules['a']\n+sys.modules.get('a')",
        "import sys\n-print(sys.modules['b'])\n+print(sys.modules.get('b'))",
        "from sys import modules\nx = modules['C']  # !\ny = x['C']",
        "modules.get('C')",
    ),
    "a tally": (
        "n = {}\nw = 'a'\n+n.setdefault(w, 0)\nn[w] += 1",
        "seen = {}\nfor k in 'ab':\n+    seen.setdefault(k, 0)\n    seen[k] += 2",
        """
        from collections import Counter
        a, ok, row = 1, Counter(), [0]
        hits = {}
        for k in 'xy':
            hits[k] += 1  # !
            ok[k] += 1
            row[a] += 1
            unknown[0] += 1
        """,
        "hits.setdefault(k, 0)",
    ),
    "a search that finds nothing": (
        "import re\ndef f(s):\n"
        "    m = re.search('x', s)\n+    if m is None:\n+        return None\n"
        "    return m.group(0)\nf('')",
        "import re\ndef g(t):\n"
        "    hit = re.search('y', t)\n+    if not hit:\n+        return None\n"
        "    return hit.group(1)\ng('')",
        """
        import re
        def f(s, other):
            found = re.search("z", s)
            other.group(1)
            return found.group(1)  # !
        def g(s):
            if found := re.search("z", s):
                return found.group(1)
        """,
        "if found is None:",
    ),
    "the largest of nothing": (
        "xs = []\n-print(max(xs))\n+print(max(xs, default=0))",
        "def f(rows):\n-    return max(rows)\n+    return max(rows, default=0)\nf([])",
        "def f(a):\n    return max(a)  # !\nmax(1, 2), max([1]), max(b, default=1)",
        "max(a, default=0)",
    ),
}
TOO_WIDE = {
    "every division": (
        "a, b = 1, 0\n-a / b\n+a / b if b else 0",
        "total, count = 1, 0\n-total / count\n+total / count if count else 0",
    ),
    "every subscript": (
        "d, k = {}, 1\n-d[k]\n+d.get(k)",
        "prices, key = {}, 2\n-prices[key]\n+prices.get(key)",
    ),
    "every first item": (
        "rows = []\n-rows[0]\n+rows[0] if rows else None",
        "jobs = []\n-jobs[0]\n+jobs[0] if jobs else None",
    ),
    "every name": (
        "user = None\n-user.name\n+user.name if user else ''",
        "team = None\n-team.name\n+team.name if team else ''",
    ),
    "every line that is stripped": (
        "def f(a):\n    s = a.get(1)\n-    s.strip()\n+    s and s.strip()\nf({})",
        "def g():\n    global t\n"
        "-    t = t.strip()\n+    t = t.strip() if t else ''\nt = None\ng()",
    ),
    "the good code as well": (
        "import hashlib\ns = 'a'\n-hashlib.md5(s)\n+hashlib.md5(s.encode())",
        "import hashlib\nt = 'b'\n-print(hashlib.md5(t))\n+print(hashlib.md5(t.encode()))",
    ),
}


@pytest.mark.parametrize("name", LESSONS)
def test_two_fixes_make_a_rule_that_finds_and_fixes_only_the_latent_lines(history, name):
    first, second, other, mended = LESSONS[name]
    other = textwrap.dedent(other).strip() + "\n"
    history.fix("api", *sides(first))
    assert history.rules() == []
    history.fix("worker", *sides(second))
    (rule,) = history.rules()
    assert (rule.incidents, disproof(rule)) == ((1, 2), "")
    marked = [n for n, line in enumerate(other.split("\n"), 1) if line.endswith("# !")]
    assert history.flagged(other) == marked
    after = fixed([rule], history.root / "other.py", other)
    assert mended in after
    assert history.flagged(after) == []


@pytest.mark.parametrize("name", TOO_WIDE)
def test_there_is_no_rule_where_the_check_would_match(history, name):
    for service, change in zip(("api", "worker"), TOO_WIDE[name], strict=True):
        history.fix(service, *sides(change))
    assert history.rules() == []


def test_a_name_that_both_places_use_can_make_a_check_specific(history):
    history.fix("api", *sides("a, count = 1, 0\n-a / count\n+a / count if count else 0"))
    history.fix("web", *sides("b, count = 2, 0\n-b / count\n+b / count if count else 0"))
    assert history.flagged("x / y\nx / count\n") == [2]


def test_a_removed_javascript_function_becomes_a_regex(history):
    for service in ("api", "web"):
        before = f"const util = require('util');\nutil.isDate({service});\n"
        place = history.root / service / "app.js"
        log = (
            f"TypeError: util.isDate is not a function\n    at main ({place}:2:6)\n\nNode.js v23\n"
        )
        after = before.replace("util.isDate", "util.types.isDate")
        history.fix(service, before, after, file="app.js", log=log.encode())
    assert history.flagged("// util.isDate(a)\nutil.isDate(b)\n", "x.js") == [2]


def test_unproven_fixes_other_kinds_and_the_same_place_again_are_no_second_place(history):
    history.fix("api", *clock_fix())
    history.fix("api", *clock_fix())
    history.fix("web", *clock_fix("tock"), proven=False)
    history.fix("job", *sides(LESSONS["a removed builtin"][0]))
    assert history.rules() == []


def test_the_very_same_code_in_two_services_is_two_places(history):
    assert history.fix("api", *clock_fix()).learned
    assert not history.fix("web", *clock_fix()).learned
    assert len(history.rules()) == 1


def test_a_fix_that_the_check_disproves_does_not_end_the_rule(history):
    rule = learned(history)
    half = "import time\ndef f():\n-    time.clock()\n+    time.perf_counter()\n    time.clock\nf()"
    history.fix("job", *sides(half))
    assert history.rules() == [rule]


def learned(history, **options):
    history.fix("api", *clock_fix("tick"), **options)
    history.fix("web", *clock_fix("tock"), **options)
    (rule,) = history.rules()
    return rule


def file_of(history, rule):
    return history.home.rules / f"{rule.id}.toml"


def mirrored(history):
    return [id for (id,) in history.store.rows("SELECT id FROM mirrored WHERE kind = 'rule'")]


def test_more_evidence_extends_the_same_rule(history):
    rule = learned(history)
    history.fix("job", *clock_fix("beat"))
    assert [(each.id, each.incidents) for each in history.rules()] == [(rule.id, (1, 2, 3))]
    assert mirrored(history) == [rule.id]


@pytest.mark.parametrize("how", ["undo", "retract"])
def test_a_rule_goes_with_its_evidence_and_new_evidence_brings_it_back(history, how):
    rule = learned(history)
    verify(file_of(history, rule), "ada")
    if how == "undo":
        rewrite(history.journal, 1, {"outcome": "undone"})
    else:
        history.precedents.retract(rule.precedents[0], "wrong", "ada")
    assert (history.rules(), mirrored(history)) == ([], [])
    history.fix("job", *clock_fix("beat"))
    assert [each.incidents for each in history.rules()] == [(2, 3)]


def test_a_rule_goes_with_a_precedent_that_an_offered_fix_has_only_repeated(history):
    before, after = clock_fix()
    first = history.fix("api", before, f"{after}RETRIES = 3\n", focus=True)
    offered = {"drafter": "proposal", "steps": (replace(first.steps[0], drafter="proposal"),)}
    rewrite(history.journal, 1, offered | {"learned": ()})
    history.fix("job", *clock_fix("beat"))
    assert len(history.rules()) == 1
    history.precedents.retract(first.learned[0], "wrong", "ada")
    assert history.rules() == []


def test_an_edited_rule_is_neither_overwritten_nor_withdrawn(history):
    rule = learned(history)
    path = file_of(history, rule)
    path.write_text(edited := path.read_text() + "# ours now\n")
    history.fix("job", *clock_fix("beat"))
    history.rules()
    for id in rule.precedents:
        history.precedents.retract(id, "wrong", "ada")
    assert len(history.rules()) == 1
    assert path.read_text() == edited


def test_a_deleted_rule_does_not_come_back(history):
    file_of(history, learned(history)).unlink()
    history.fix("job", *clock_fix("beat"))
    assert (history.rules(), mirrored(history)) == ([], [])


def test_a_retired_rule_does_not_come_back_even_on_a_host_that_never_had_it(history):
    retire(history.home, file_of(history, learned(history)), "noisy")
    history.store.run("DELETE FROM rules_written")
    history.fix("job", *clock_fix("beat"))
    assert history.rules() == []


def test_a_rule_outlives_the_files_of_its_incidents(history):
    rule = learned(history)
    history.store.run("DELETE FROM blobs")
    history.fix("job", *clock_fix("beat"))
    assert [(each.id, each.incidents) for each in history.rules()] == [(rule.id, (1, 2, 3))]


def test_lessons_kept_for_their_own_services_make_a_rule_for_those_alone(history):
    learned(history, scope="service")
    assert history.flagged(clock_fix()[0], "api/more.py") == [4]
    assert history.flagged(clock_fix()[0], "job/app.py") == []
