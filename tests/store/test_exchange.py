import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from mendd.crash.model import Raised
from mendd.errors import BadInput
from mendd.store.exchange import MAX_CODE, dump, dump_all, id_of, parse, parse_all
from mendd.store.precedent import Tombstone
from support.lessons import CLOCK, precedent_of

awkward = st.text("a'\"\\\n\r\t \x00\x1b\x7f\u202e\u2028é😀", max_size=12)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(awkward, awkward)
def test_any_text_survives_and_is_safe_to_print(code, title):
    one = replace(precedent_of(), before=code, after=code + "x", title=title)
    one = replace(one, crash=replace(one.crash, chain=(Raised(type=None),), exit_status=0))
    one = replace(one, id=id_of(one))
    text = dump(one)
    assert parse(text, "file") == [one]
    assert not set(text) & set("\x00\x1b\r\u202e")


def test_the_text_is_readable_and_does_not_depend_on_order():
    one, two, stone = precedent_of(), precedent_of(CLOCK), Tombstone(id="0" * 16, why="wrong")
    text = dump_all([one, two], [stone])
    assert text == dump_all([two, one], [stone])
    assert "\nmean = total / n if n else 0\n" in text
    assert parse_all(text, "file").tombstones == [stone]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("format = 1", "format = 2", "newer mendd"),
        ("format = 1", "", "not a file of precedents"),
        ("[[precedent]]", "[[precedent]", "line 3"),
        ("[[precedent]]", "[precedent]", "double brackets"),
        ("[[precedent]]", "[[precedents]]", "unknown key"),
        ('kind = "solved"', 'kind = "opinion"', "line 3, precedent 1.*kind"),
        ('kind = "solved"', "", "not labelled"),
        ("else 0", "else 1", "changed since"),
        ("else 0", "x" * MAX_CODE, "`after` is longer"),
        ('cause = "code"', 'cause = "environment"', "cause"),
        ("line = 1", "line = 99", "not a line"),
        ('author = "ada"', 'author = "ada"\nwins = 99999999999999999999999', "out of range"),
        ('author = "ada"', "author = 7", "author"),
        ("format = 1", "format = 1\nx = " + "[" * 5000, "too deeply"),
        ("format = 1", "format = 1\n" + "a." * 50_000 + "a = 1", "too deeply"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_record_is_refused_by_name_and_place(old, new, words):
    with pytest.raises(BadInput, match=f"^theirs.toml.*{words}"):
        parse(dump(precedent_of()).replace(old, new), "theirs.toml")
