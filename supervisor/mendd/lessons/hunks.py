"""The difference between two versions of a file, in pieces small enough to choose between."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from mendd.code.outline import Source, is_import
from mendd.errors import MenddError

MAX_CHANGED_LINES = 2_000
_LOOK_AHEAD = 12  # statements, when seeking the new form of an old one


class Hunk(NamedTuple):
    old: range
    new: range


def hunks_between(old: Source, new: Source) -> list[Hunk]:
    """In order. A statement that was edited in place, or a new definition, is a hunk alone."""
    ours, theirs = Counter(old.lines), Counter(new.lines)
    if (ours - theirs).total() + (theirs - ours).total() > MAX_CHANGED_LINES:
        raise MenddError(f"More than {MAX_CHANGED_LINES:,} lines changed: too many for one fix.")
    found: list[Hunk] = []
    for block in _blocks(old, new):
        found += (hunk for hunk in _pair(old, new, block) if old.cut(hunk.old) != new.cut(hunk.new))
    return found


def apply(old: Source, new: Source, hunks: Sequence[Hunk]) -> str:
    """`old` with only these hunks."""
    pieces, done = [], 0
    for hunk in hunks:
        pieces += [old.cut(range(done, hunk.old.start)), new.cut(hunk.new)]
        done = hunk.old.stop
    return "".join(pieces) + old.cut(range(done, len(old.lines)))


def statements_in(source: Source, lines: range) -> list[range]:
    return list(dict.fromkeys(source.statement_at[line] for line in lines))


def _blocks(old: Source, new: Source) -> Iterator[Hunk]:
    by_line = not (old.tree and new.tree)

    def keyed(source: Source) -> tuple[list[tuple[str, str]], list[int]]:
        # With its function's name in the key, a line cannot match its twin in another function.
        if by_line:
            return [("", line) for line in source.lines], list(range(len(source.lines) + 1))
        keys = [(source.function_at(s.start), source.cut(s)) for s in source.statements]
        return keys, [*(s.start for s in source.statements), len(source.lines)]

    (ours, our_lines), (theirs, their_lines) = keyed(old), keyed(new)
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, ours, theirs).get_opcodes():
        if tag != "equal":
            yield Hunk(range(our_lines[i1], our_lines[i2]), range(their_lines[j1], their_lines[j2]))


def _pair(old: Source, new: Source, block: Hunk) -> Iterator[Hunk]:
    if not (old.tree and new.tree):
        yield block
        return
    i, j = block.old.start, block.new.start
    waiting = statements_in(new, block.new)
    for ours in statements_in(old, block.old):
        scores = [_similarity(old.cut(ours), new.cut(s)) for s in waiting[:_LOOK_AHEAD]]
        if scores and max(scores) > 0.6:
            best = scores.index(max(scores))
            theirs, waiting = waiting[best], waiting[best + 1 :]
            yield from _peel(old, new, Hunk(range(i, ours.start), range(j, theirs.start)))
            yield Hunk(ours, theirs)
            i, j = ours.stop, theirs.stop
    yield from _peel(old, new, Hunk(range(i, block.old.stop), range(j, block.new.stop)))


def _similarity(one: str, other: str) -> float:
    if not one.strip() or len(one) - len(one.lstrip()) != len(other) - len(other.lstrip()):
        return 0
    return SequenceMatcher(None, one.strip()[:120], other.strip()[:120]).ratio()


def _peel(old: Source, new: Source, hunk: Hunk) -> Iterator[Hunk]:
    """Split off the imports and definitions that were added or removed next to an edit."""
    ours, theirs = _by_unit(old, hunk.old), _by_unit(new, hunk.new)
    i, j = hunk.old.start, hunk.new.start
    while ours or theirs:
        take_old = ours and (not theirs or _stands_alone(old, ours[0]))
        take_new = theirs and not take_old and (not ours or _stands_alone(new, theirs[0]))
        old_part = range(i, i) if take_new else ours.pop(0)
        new_part = range(j, j) if take_old else theirs.pop(0)
        yield Hunk(old_part, new_part)
        i, j = old_part.stop, new_part.stop


def _by_unit(source: Source, lines: range) -> list[range]:
    """Blank lines and comments go with the unit above them, or else with the first."""
    starts = dict.fromkeys(source.unit_at[n].lines.start for n in lines if n in source.unit_at)
    edges = [lines.start, *list(starts)[1:], lines.stop] if lines else []
    return list(map(range, edges, edges[1:]))


def _stands_alone(source: Source, lines: range) -> bool:
    unit = next((source.unit_at[n] for n in lines if n in source.unit_at), None)
    if unit is None:
        return True  # blank lines and comments
    is_whole = unit.lines[0] in lines and unit.lines[-1] in lines  # not only its decorator or head
    return is_whole and bool(unit.name or is_import(source.cut(unit.lines)))
