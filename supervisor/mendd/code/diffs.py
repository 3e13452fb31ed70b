"""The differences between two versions of a text, line by line."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Hunk(NamedTuple):
    """Line numbers, from 1. An empty range stands before the line that it starts at."""

    old: range
    new: range


def lines_of(text: str) -> list[str]:
    """Unlike `str.splitlines`, a form feed does not end a line."""
    return _LINE.findall(text)


def hunks(before: str, after: str) -> list[Hunk]:
    old, new = lines_of(before), lines_of(after)
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    return [
        Hunk(range(head + i + 1, head + j + 1), range(head + k + 1, head + m + 1))
        for tag, i, j, k, m in matcher.get_opcodes()
        if tag != "equal"
    ]


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def diff(file: str, before: str, after: str) -> str:
    """In the form that `git apply` takes."""

    def lines() -> Iterator[str]:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
        for line in unified_diff(old, new, _git_name(f"a/{file}"), _git_name(f"b/{file}")):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    return "".join(lines())


def git_header(file: str) -> str:
    """With it, git takes the path from the top of the repository, wherever it is run."""
    return f"diff --git {_git_name(f'a/{file}')} {_git_name(f'b/{file}')}\n"


def _git_name(name: str) -> str:
    if re.fullmatch(r"[!#-\[\]-~]+", name):
        return name
    raw = name.encode(errors="surrogateescape")
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in raw)
        + '"'
    )


def moved_line(line: int, changes: Sequence[Hunk]) -> int | None:
    """Where a line is after the changes, or None if it was one of them."""
    if any(line in hunk.old for hunk in changes):
        return None
    return line + sum(len(h.new) - len(h.old) for h in changes if h.old.stop <= line)
