import random
import subprocess
import sys

import pytest

from mendd.code import encoding, stdlib
from mendd.code.diffs import differences, pair_alike
from mendd.code.flow import may_mean
from mendd.code.source import Source


@pytest.mark.parametrize(("seed", "size"), [(n, size) for n in range(8) for size in (30, 3000)])
def test_the_differences_turn_the_old_into_the_new(seed, size):
    chance = random.Random(seed)
    old = [chance.choice([n, n % 7]) for n in range(size)]
    new = list(old)
    for _ in range(12):
        at, other = chance.randrange(len(new)), chance.randrange(size)
        new[at : at + chance.randrange(3)] = old[other : other + chance.randrange(3)]
    found, result = differences(old, new), list(old)
    for gone, come in reversed(found):
        result[gone.start : gone.stop] = new[come.start : come.stop]
    assert result == new
    assert sum(len(hunk.old) + len(hunk.new) for hunk in found) <= 60


def test_the_likest_are_paired_first_and_the_unlike_never():
    def likeness(old, new):
        return len(set(old) & set(new))

    assert pair_alike(["ab", "abc", "x"], ["abcd", "a", "y"], likeness) == {
        "abc": "abcd",
        "ab": "a",
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("head", "codec"), [("", "utf-8"), ("\ufeff", "utf-8"), ("# coding: latin-1\n", "latin-1")]
)
def test_a_file_is_written_back_as_it_was_saved(head, codec, end):
    saved = (head + f"a = 'é'{end}b = 1{end}").encode(codec)
    text = encoding.decode(saved)
    assert text.endswith("a = 'é'\nb = 1\n") and "\ufeff" not in text
    written = encoding.encode(text + "c = 'ü'\n", saved)
    assert written == saved + f"c = 'ü'{end}".encode(codec)


@pytest.mark.parametrize("data", [b"\0", b"a = '\xe9'", b"# coding: nothing\n", b"# coding: hex\n"])
def test_what_is_not_source_text_is_refused(data):
    with pytest.raises(ValueError):
        encoding.decode(data)


def test_what_the_daemon_imports_loads_no_parser():
    # From 3.14, Python itself loads `ast` to read a class's annotations.
    parser = "ast" if sys.version_info < (3, 14) else "mendd.code.source"
    script = f"import sys, mendd.code.encoding; print({parser!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


@pytest.mark.parametrize(
    ("text", "undefined"),
    [
        ("print(__file__, a)", {"a"}),
        ("def f(a=a): return a", {"a"}),
        ("def f():\n  global a\n  a = 1\nprint(a)", set()),
        ("print([b := a for a in ()], b, a)", {"a"}),
        ("class A:\n  a = 1\n  b = [c for c in a]\n  def f(self): return b", {"b"}),
        ("match 1:\n  case {1: a, **b}: print(a, b)", set()),
    ],
)
def test_a_name_is_undefined_where_no_scope_binds_it(text, undefined):
    assert Source(text).undefined == undefined


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("import os as o\nrun = o.system\nrun", "os.system"),
        ("from os import *\nsystem", "os.system"),
        ("getattr(__import__('os'), 'system')", "os.system"),
        ("import os as b\na = b\nb = a\na", "os"),
    ],
)
def test_a_name_is_followed_through_imports_and_assignments(text, name):
    source = Source(text)
    assert name in may_mean(source, source.tree.body[-1].value)


@pytest.mark.parametrize(
    ("name", "exists"),
    [
        ("colorsys.rgb_to_hls", True),
        ("colorsys.glue", False),
        ("base64.encodestring", None),
        ("itertools.batched", None),
        ("parcels.glue", None),
    ],
)
def test_only_what_holds_for_every_release_is_known(name, exists):
    assert stdlib.exists(name) is exists
