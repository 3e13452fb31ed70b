"""Cutting two versions of a file down to the same few definitions, so that both still parse."""

import ast
from typing import NamedTuple

from mendd.code.diffs import unchanged
from mendd.code.outline import Section, names_in
from mendd.code.source import Source
from mendd.code.syntax import Importing
from mendd.lessons.hunks import hunks_between

_CONTEXT = 3  # lines on each side of a change, where the file cannot be parsed


class Excerpt(NamedTuple):
    before: str
    after: str
    lines: dict[int, int]  # a line of the whole file -> its line in `before`, from 0


def excerpt_of(old: Source, new: Source, site: int | None) -> Excerpt:
    """What changed, what failed at the line `site`, and the imports that those use."""
    hunks = hunks_between(old, new)
    forward = dict(unchanged(hunks, len(old.lines)))
    backward = {j: i for i, j in forward.items()}
    ours = {line for hunk in hunks for line in hunk.old if old.lines[line].strip()}
    theirs = {line for hunk in hunks for line in hunk.new if new.lines[line].strip()}
    if site is not None:
        ours.add(site)
    if not new.parsed:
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
        "".join(old.lines[line] + "\n" for line in before),
        "".join(new.lines[line] + "\n" for line in after),
        {line: number for number, line in enumerate(before)},
    )


def _needed(source: Source, kept: set[int]) -> set[int]:
    """The lines without which `kept` would not parse, or would lack an import."""
    names = names_in("\n".join(source.lines[line] for line in kept)) | {"*"}
    sections = [
        section
        for section in source.sections
        if not kept.isdisjoint(section.lines) or _imported(section) & names
    ]
    filled = {head for section in sections for head in section.classes}
    for section in sections:
        if isinstance(section.node, ast.ClassDef) and section not in filled:
            members = [member for member in source.sections if member.classes[-1:] == (section,)]
            sections += sorted(members, key=lambda member: len(member.lines))[:1]
    return {
        line for section in sections for part in (section, *section.classes) for line in part.lines
    }


def _imported(section: Section) -> set[str]:
    if not isinstance(section.node, Importing | ast.Try):
        return set()
    aliases = (node for node in ast.walk(section.node) if isinstance(node, ast.alias))
    return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}


def _spaced(source: Source, kept: set[int]) -> list[int]:
    """The kept lines in order, with the blank lines that set each apart from the one above."""
    lines = set(kept)
    for line in kept:
        while line > 0 and line - 1 not in lines and not source.lines[line - 1].strip():
            lines.add(line := line - 1)
    code = [line for line in kept if source.lines[line].strip()]
    return sorted(lines.intersection(range(min(code), max(code) + 1))) if code else []
