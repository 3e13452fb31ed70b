"""Improving replay offline: variants of a precedent's pattern, scored on what really happened."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mendd.code.syntax import parse_or_raise
from mendd.draft.tuned import avoids, replay_tuned
from mendd.draft.types import Site
from mendd.protocol.upkeep import Contest, Variant
from mendd.store.precedent import Precedent, Tuning
from mendd.store.ranking import failing_line, shape_of


class Example(NamedTuple):
    """A change that was made for a crash, and whether it was kept or refused."""

    change: Precedent
    kept: bool


class Score(NamedTuple):
    """Which examples a variant drafts for, by their position."""

    hits: frozenset[int]  # it drafts the fix that was kept
    misfires: frozenset[int]  # it drafts the change that was refused
    strays: frozenset[int]  # it drafts something else, which nobody has judged

    def beats(self, other: "Score") -> bool:
        """Better on some example, and worse on none. A gain never pays for a loss."""
        wrong, wrong_before = self.misfires | self.strays, other.misfires | other.strays
        no_worse = self.hits >= other.hits and wrong <= wrong_before
        return no_worse and (self.hits > other.hits or self.misfires < other.misfires)


def hold_contest(precedent: Precedent, current: Tuning, examples: Sequence[Example]) -> Contest:
    crashes = [example.change.crash for example in examples]
    unnarrowed = {wide: _score(precedent, wide, examples) for wide in (False, True)}

    def score(tuning: Tuning) -> Score:
        avoided = {n for n, crash in enumerate(crashes) if avoids(tuning, crash)}
        return Score(*(found - avoided for found in unnarrowed[tuning.by_shape]))

    def variant(tuning: Tuning) -> Variant:
        hits, misfires, strays = map(len, its := score(tuning))
        better = its.beats(score(current))
        return Variant(tuning=tuning, hits=hits, misfires=misfires, strays=strays, better=better)

    lines = [failing_line(crash) for crash in crashes]
    tunings = dict.fromkeys(_tunings(current, unnarrowed, lines))
    variants = [variant(tuning) for tuning in tunings if score(tuning) != score(current)]
    better = [each for each in variants if each.better]
    return Contest(
        precedent=precedent.id,
        examples=len(examples),
        current=variant(current),
        variants=variants,
        promoted=min(better, key=lambda each: (each.misfires, -each.hits), default=None),
    )


def _tunings(current: Tuning, scores: dict[bool, Score], lines: list[str]) -> Iterator[Tuning]:
    """The most cautious first, since the first of equals wins."""
    for wide in (False, True):
        misfired = tuple(sorted({lines[n] for n in scores[wide].misfires}))
        shapes = tuple(sorted(set(map(shape_of, misfired))))
        yield Tuning(by_shape=wide, not_shapes=shapes)
        yield Tuning(by_shape=wide, not_lines=misfired)
        yield Tuning(by_shape=wide, not_shapes=current.not_shapes, not_lines=current.not_lines)


def _score(precedent: Precedent, wide: bool, examples: Sequence[Example]) -> Score:
    hits: set[int] = set()
    misfires: set[int] = set()
    strays: set[int] = set()
    for n, (change, kept) in enumerate(examples):
        site = Site(crash=change.crash, sources={change.crash.file or "": change.before})
        drafts = replay_tuned(site, precedent, Tuning(by_shape=wide))
        if isinstance(drafts, list):
            if same_code(drafts[0].after, change.after):
                (hits if kept else misfires).add(n)
            elif not drafts[0].guess:  # A guess says nothing of the precedent's own pattern.
                strays.add(n)
    return Score(frozenset(hits), frozenset(misfires), frozenset(strays))


def same_code(one: str, other: str) -> bool:
    """But for comments, quotes and layout."""
    try:
        return one == other or ast.dump(parse_or_raise(one)) == ast.dump(parse_or_raise(other))
    except (SyntaxError, RecursionError):
        return False
