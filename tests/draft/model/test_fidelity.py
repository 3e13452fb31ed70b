import pytest

from mendd.draft.model.fidelity import left_out
from support.lessons import precedent_of

OLD = "out = acme.clean(title)"
QUOTING = precedent_of(before=OLD, after="out = web.escape(title, quote=False)")


@pytest.mark.parametrize(
    ("taught", "draft", "lacks"),
    [
        ("web.escape(title, quote=False)", "web.escape(str(cell))", "`quote=False`"),
        ("web.escape(title, False)", "escape(cell)", "`False`"),
        ("web.escape(title, quote=False)", "web.escape(cell, quote=True)", ""),
        ("web.escape(title, quote=False)", "web.escape(cell, False)", ""),
        ("web.escape(title, quote=False)", "other.tidy(cell)", ""),
        ("web.escape(title)", "web.escape(cell)", ""),
        ("web.escape(title, quote=False)", "web.escape(cell", ""),
    ],
)
def test_an_argument_that_the_fix_brought_in_must_not_be_left_out(taught, draft, lacks):
    precedent = precedent_of(before=OLD, after=f"out = {taught}")
    doubt = left_out("x = acme.clean(cell)", f"x = {draft}", [precedent])
    assert doubt.endswith(lacks) and bool(doubt) == bool(lacks)


def test_an_argument_that_the_precedent_had_all_along_is_its_own_affair():
    precedent = precedent_of(before="acme.get(url, timeout=5)", after="web.get(url, timeout=5)")
    assert not left_out("acme.get(page)", "web.get(page)", [precedent])


def test_one_precedent_that_did_without_it_is_enough():
    plain = precedent_of(before=OLD, after="out = web.escape(title)")
    assert not left_out("acme.clean(a)", "web.escape(a)", [QUOTING, plain])
