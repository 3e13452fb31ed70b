import pytest
from msgspec.structs import replace

from mendd.crash import kinds
from mendd.errors import MenddError
from mendd.store import index
from mendd.store.database import Store
from mendd.store.precedents import Precedents
from mendd.store.ranking import CAP
from support.lessons import CLOCK, ZERO, crash_of, precedent_of


@pytest.fixture
def store():
    store = Store(None)
    yield store
    store.close()


@pytest.fixture
def memory(store):
    return Precedents(store)


def recalled(memory, error=ZERO, source="x = a / b", project="shop", service="api"):
    return [p.id for p in memory.recall(crash_of(error, source), project=project, service=service)]


def test_a_precedent_is_stored_once(memory):
    one = precedent_of()
    assert (memory.add(one), memory.add(one)) == (True, False)
    assert (memory.all(), memory.find(one.id[:4].upper())) == ([one], one)


def test_an_unknown_or_ambiguous_prefix_is_an_error(memory):
    memory.add(replace(precedent_of(), id="aa11"))
    memory.add(replace(precedent_of(), id="aa22"))
    for prefix, words in (("aa", "aa11, aa22"), ("b", "no precedent"), ("", "no"), ("%", "no")):
        with pytest.raises(MenddError, match=words):
            memory.find(prefix)


@pytest.mark.parametrize(
    ("scope", "places"),
    [("service", 1), ("project", 2), ("fleet", 3)],
)
def test_a_precedent_applies_only_in_its_scope(memory, scope, places):
    memory.add(one := precedent_of(scope="service"))
    memory.set_scope(one.id, scope)
    widening = [("shop", "api"), ("shop", "worker"), ("blog", "api")]
    assert [(p, s) for p, s in widening if recalled(memory, project=p, service=s)] == widening[
        :places
    ]


def test_a_renamed_project_keeps_its_precedents(memory):
    memory.follow_rename("shop")
    memory.add(ours := precedent_of())
    memory.add(precedent_of(before="y = a / n", project="blog"))
    memory.follow_rename("store")
    assert recalled(memory, project="store") == [ours.id]


def test_closeness_of_kind_outranks_wins_and_wins_outrank_likeness(memory):
    cousin = precedent_of(CLOCK.replace("clock", "tick"), "t = time.tick()")
    alike, proven = precedent_of(CLOCK, "t = time.clock()"), precedent_of(CLOCK, "f(time.clock)")
    for each in (replace(cousin, wins=9), alike, proven, precedent_of()):
        memory.add(each)
    assert recalled(memory, CLOCK, "t = time.clock()") == [alike.id, proven.id, cousin.id]
    memory.record(proven.id, won=True)
    assert recalled(memory, CLOCK, "t = time.clock()")[0] == proven.id
    memory.record(proven.id, won=False)
    memory.record(proven.id, won=False)
    assert recalled(memory, CLOCK, "t = time.clock()")[0] == alike.id


def test_the_cap_keeps_the_most_proven_and_the_most_alike(memory):
    others = [precedent_of(before="m = t / n", after=f"m = safe{n}(t, n)") for n in range(60)]
    alike = precedent_of(before="rate = bad / len(rows)")
    for wins, each in enumerate([*others[:30], alike, *others[30:]], 1):
        memory.add(each if each is alike else replace(each, wins=wins))
    found = recalled(memory, source="share = hits / len(visits)")
    assert (len(found), found[0], found[-1]) == (CAP, others[-1].id, alike.id)


def test_copies_of_one_fix_leave_room_for_another(memory):
    memory.add(other := precedent_of(before="yield a // n", after="yield a // max(n, 1)"))
    for n in range(60):
        memory.add(replace(precedent_of(before=f"mean{n} = total / n"), wins=3))
    assert other.id in recalled(memory, source="mean7 = total / n")


def test_retracting_the_best_copy_of_a_fix_promotes_the_next(memory):
    copies = [replace(precedent_of(before=f"m{n} = t / n"), wins=n + 5) for n in range(3)]
    others = [precedent_of(before=f"f{n}(a / b)", after=f"g{n}(a, b)") for n in range(40)]
    for each in copies + others:
        memory.add(each)
    memory.retract(copies[2].id, "wrong", "ada")
    assert recalled(memory, source="f20(a / b)")[0] == copies[1].id


def test_a_retracted_precedent_never_returns_but_can_still_be_shown(memory):
    memory.add(one := precedent_of())
    assert memory.retract(one.id, "wrong", "ada")
    assert not memory.retract(one.id, "again", "bob")
    memory.record(one.id, won=True)
    memory.set_scope(one.id, "fleet")
    assert not memory.add(one)
    assert (recalled(memory), memory.all(), memory.search("mean")) == ([], [], [])
    assert (memory.get(one.id).before, memory.tombstone(one.id).why) == (one.before, "wrong")


def test_a_tombstone_may_arrive_before_its_precedent(memory):
    one = precedent_of()
    memory.retract(one.id, "wrong", "ada")
    assert not memory.add(one)


def test_only_shared_changes_reach_the_outbox_and_each_gets_a_new_number(store, memory):
    memory.add(one := precedent_of())
    memory.add(precedent_of(CLOCK), share=False)
    memory.retract(one.id, "wrong", "ada")
    assert store.rows("SELECT seq, kind, id FROM outbox") == [(2, "precedent", one.id)]


def test_a_failed_transaction_leaves_nothing(store, memory):
    with pytest.raises(RuntimeError), store.transaction():
        memory.add(precedent_of())
        raise RuntimeError
    assert (memory.all(), recalled(memory), store.rows("SELECT * FROM outbox")) == ([], [], [])


def test_search_needs_every_word_and_takes_them_literally(memory):
    memory.add(one := precedent_of(CLOCK, "t = time.clock()"))
    assert memory.search("CLOCK attributeerror") == [one]
    assert memory.search("clock tea") == memory.search("%") == memory.search("' OR 1 --") == []


def test_keys_are_rebuilt_when_a_release_changes_the_kinds(store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(kinds, "kinds_of", lambda crash: (kinds.Kind("old", "old"),))
        earlier.setattr(index, "KEYS_VERSION", "0")
        old = Precedents(store)
        old.add(one := precedent_of())
    assert recalled(old) == []
    assert recalled(Precedents(store)) == [one.id]
