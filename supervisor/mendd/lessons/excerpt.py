"""Cutting two versions of a file down to the same few definitions, so that both still parse."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from mendd.code.outline import Source, Unit, names_in
from mendd.lessons.hunks import Hunk, hunks_between

_CONTEXT = 3  # lines on each side of a change, where the file cannot be parsed


class Excerpt(NamedTuple):
    before: str
    after: str
    lines: dict[int, int]  # a line of the whole file -> its line in `before`, from 0


def excerpt_of(old: Source, new: Source, site: int | None) -> Excerpt:
    """What changed, what failed at the line `site`, and the imports that those use."""
    hunks = hunks_between(old, new)
    forward = dict(_unchanged(hunks, len(old.lines)))
    backward = {j: i for i, j in forward.items()}
    ours = {line for hunk in hunks for line in hunk.old if old.lines[line].strip()}
    theirs = {line for hunk in hunks for line in hunk.new if new.lines[line].strip()}
    if site is not None:
        ours.add(site)
    if not new.tree:
        for line in ours | {hunk.old.start for hunk in hunks}:
            ours.update(range(max(line - _CONTEXT, 0), min(line + _CONTEXT + 1, len(old.lines))))
    size = -1
    while size != (size := len(ours) + len(theirs)):
        ours |= _needed(old, ours)
        theirs |= {forward[line] for line in ours if line in forward}
        theirs |= _needed(new, theirs)
        ours |= {backward[line] for line in theirs if line in backward}
    before, after = _spaced(old, ours), _spaced(new, theirs)
    return Excerpt(
        "".join(old.lines[line] for line in before),
        "".join(new.lines[line] for line in after),
        {line: number for number, line in enumerate(before)},
    )


def _unchanged(hunks: list[Hunk], length: int) -> Iterator[tuple[int, int]]:
    i = j = 0
    for hunk in hunks:
        yield from zip(range(i, hunk.old.start), range(j, hunk.new.start), strict=False)
        i, j = hunk.old.stop, hunk.new.stop
    yield from ((line, line - i + j) for line in range(i, length))


def _needed(source: Source, kept: set[int]) -> set[int]:
    """The lines without which `kept` would not parse, or would lack an import."""
    names = names_in("".join(source.lines[line] for line in kept))
    units = [
        unit
        for unit in source.units
        if not kept.isdisjoint(unit.lines) or _imported(unit) & {*names, "*"}
    ]
    filled = {header for unit in units for header in unit.headers}
    for unit in units:
        if isinstance(unit.node, ast.ClassDef) and unit.lines not in filled:
            members = [member for member in source.units if member.headers[-1:] == (unit.lines,)]
            units += sorted(members, key=lambda member: len(member.lines))[:1]
    return {line for unit in units for lines in (unit.lines, *unit.headers) for line in lines}


def _imported(unit: Unit) -> set[str]:
    if not isinstance(unit.node, ast.Import | ast.ImportFrom | ast.Try):
        return set()
    aliases = (node for node in ast.walk(unit.node) if isinstance(node, ast.alias))
    return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}


def _spaced(source: Source, kept: set[int]) -> list[int]:
    """The kept lines in order, with the blank lines that set each apart from the one above."""
    lines = set(kept)
    for line in kept:
        while line > 0 and line - 1 not in lines and not source.lines[line - 1].strip():
            lines.add(line := line - 1)
    code = [line for line in kept if source.lines[line].strip()]
    return sorted(lines.intersection(range(min(code), max(code) + 1))) if code else []
