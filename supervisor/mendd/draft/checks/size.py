"""How much a draft changes. Indentation is free, and an edit that repeats counts once."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from mendd.draft.checks.finding import Finding, refuse

MAX_FILE = 2_000_000
MAX_LINES = 30
MAX_CHARACTERS = 3000

_TOKEN = re.compile(r"\w+|\S")


def too_large(before: str, after: str) -> Iterator[Finding]:
    edits: set[tuple[str, str]] = set()
    lines = characters = 0
    for old, new in hunks(_lines(before), _lines(after)):
        if len(old) == len(new):
            for pair in zip(old, new, strict=True):
                edits.update(_edits(*pair))
        else:
            lines += max(len(old), len(new))
            characters += sum(map(len, new))
    lines += len(edits)
    characters += sum(len(new) for _, new in edits)
    if lines > MAX_LINES:
        yield refuse(f"it is too large: {lines} changes, and the limit is {MAX_LINES}")
    if characters > MAX_CHARACTERS:
        yield refuse(f"it is too large: it adds more than {MAX_CHARACTERS:,} characters")


def changed_ranges(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """Where two lists differ. Their common ends are set aside first, since diffing is slow."""
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag != "equal":
            yield slice(head + a, head + b), slice(head + c, head + d)


def hunks(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    return ((old[gone], new[come]) for gone, come in changed_ranges(old, new))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _edits(old: str, new: str) -> Iterator[tuple[str, str]]:
    for gone, come in hunks(_TOKEN.findall(old), _TOKEN.findall(new)):
        yield "".join(gone), "".join(come)
