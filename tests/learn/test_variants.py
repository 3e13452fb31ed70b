from mendd.draft.tuned import replay_tuned
from mendd.draft.types import Declined, Site
from mendd.learn.variants import Example, hold_contest
from mendd.store.precedent import Tuning
from support.lessons import precedent_of

KEY = "KeyError: 'a'"
DIVISION = precedent_of()
LOOKUP = precedent_of(KEY, "print(prices[item])", "print(prices.get(item, 1))")
COUNTING = "seen[word] = seen[word] + 1"


def contest(precedent, *examples, current=None):
    return hold_contest(precedent, current or Tuning(), [Example(precedent, True), *examples])


def replayed(precedent, tuning, change):
    site = Site(crash=change.crash, sources={"job.py": change.before})
    result = replay_tuned(site, precedent, tuning)
    return result if isinstance(result, Declined) else result[0]


def test_a_misfire_narrows_the_pattern_to_leave_that_shape_alone():
    refused = precedent_of(before="charge(total / n)", after="charge(total / n if n else 0)")
    tuning = contest(DIVISION, Example(refused, False)).promoted.tuning
    assert isinstance(replayed(DIVISION, tuning, precedent_of(before="charge(a / b)")), Declined)
    assert "if b else 0" in replayed(DIVISION, tuning, precedent_of(before="x = a / b")).after


def test_a_variant_that_loses_a_kept_fix_is_passed_over_for_one_that_does_not():
    result = contest(DIVISION, Example(precedent_of(before="price = cost / n"), False))
    (by_shape,) = (each for each in result.variants if each.tuning == Tuning(not_shapes=("_=_/_",)))
    assert (by_shape.hits, by_shape.misfires, by_shape.better) == (0, 0, False)
    assert result.promoted.tuning == Tuning(not_lines=("price = cost / n",))


def test_two_misfires_avoided_do_not_pay_for_one_fix_lost():
    same = precedent_of(before="price = cost / n")
    result = contest(DIVISION, Example(same, True), Example(same, False), Example(same, False))
    assert result.variants and result.promoted is None


def test_a_miss_widens_the_pattern_but_its_drafts_need_approval():
    missed = precedent_of(KEY, COUNTING, "seen[word] = seen.get(word, 1) + 1")
    assert replayed(LOOKUP, Tuning(), missed).guess
    tuning = contest(LOOKUP, Example(missed, True)).promoted.tuning
    draft = replayed(LOOKUP, tuning, missed)
    assert draft.after == missed.after and "shape alone" in draft.doubt
    assert contest(LOOKUP, Example(missed, True), current=tuning).promoted is None


def test_a_wider_variant_that_also_drafts_a_wrong_fix_is_not_promoted():
    missed = precedent_of(KEY, COUNTING, "seen[word] = seen.get(word, 1) + 1")
    other = precedent_of(KEY, "left[user] = left[user] - 1", "left[user] = left.get(user, 9) - 1")
    result = contest(LOOKUP, Example(missed, True), Example(other, True))
    (wider,) = result.variants
    assert (wider.hits, wider.strays) == (result.current.hits + 1, 1)
    assert result.promoted is None
