"""How much a draft changes. Indentation is free, and an edit that repeats counts once."""

import re
from collections.abc import Iterator

from mendd.code.diffs import changed_runs
from mendd.draft.checks.finding import Finding, refuse

MAX_LINES = 30
MAX_CHARACTERS = 3000

_TOKEN = re.compile(r"\w+|\S")


def too_large(before: str, after: str) -> Iterator[Finding]:
    edits: set[tuple[str, str]] = set()
    lines = characters = 0
    for old, new in changed_runs(_lines(before), _lines(after)):
        if len(old) == len(new):
            for was, now in zip(old, new, strict=True):
                pieces = changed_runs(_TOKEN.findall(was), _TOKEN.findall(now))
                edits.update(("".join(gone), "".join(come)) for gone, come in pieces)
        else:
            lines += max(len(old), len(new))
            characters += sum(map(len, new))
    lines += len(edits)
    characters += sum(len(new) for _, new in edits)
    if lines > MAX_LINES:
        yield refuse(f"it is too large: {lines} changes, and the limit is {MAX_LINES}")
    if characters > MAX_CHARACTERS:
        yield refuse(f"it is too large: it adds more than {MAX_CHARACTERS:,} characters")


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]
