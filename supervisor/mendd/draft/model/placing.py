"""Which lines of the file a block of a model's code stands for."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from mendd.draft.model.blocks import trimmed
from mendd.draft.model.layout import depths, indent_of, is_remark
from mendd.draft.model.region import Region

ALIKE = 0.7  # how similar a line must be to count as another one, edited
REACH = 12  # how many new lines may come between two old ones


class Splice(NamedTuple):
    """New lines, to stand in place of those from `start` up to `end`."""

    start: int
    end: int
    lines: list[str]


def likeness(one: str, other: str, piece: str = r"\w+|\S") -> float:
    parts = [re.findall(piece, text[:4000]) for text in (one, other)]
    return SequenceMatcher(None, parts[0], parts[1], autojunk=False).ratio()


def place(block: list[str], region: Region) -> Splice | None:
    if _opens(block[-1], region):
        return _up_to_opening(block, region)
    if region.header is not None:
        versions = [_function_at(block, at, region) for at in _headers(block, region)[:20]]
        if versions:
            shown = "\n".join(region.shown)
            function = max(versions, key=lambda lines: likeness("\n".join(lines), shown))
            return Splice(_start_of(function, region), region.end, function)
        if any(re.match(r"(?:async )?(?:def|function) ", line) for line in block):
            return None  # some other function
    edges = [[line.strip() for line in lines[:1] + lines[-1:]] for lines in (block, region.shown)]
    if edges[0] == edges[1]:
        return Splice(region.start, region.end, block)
    return _fragment(block, region)


def addressed_by(block: list[str], regions: Sequence[Region]) -> tuple[list[int], bool]:
    """Which of the regions a block is meant for, and whether it says so beyond doubt."""
    places = range(len(regions))
    if is_diff(block):
        return [at for at in places if place_diff(block, regions[at])][:1] or [0], True
    rivals: dict[int, list[tuple[float, int]]] = {}  # for each function that the block defines
    for at, region in enumerate(regions):
        for header in _headers(block, region)[:20] if region.header is not None else ():
            function = "\n".join(_function_at(block, header, region))
            rivals.setdefault(header, []).append((-likeness(function, "\n".join(region.shown)), at))
    if rivals:
        return sorted({min(scored)[1] for scored in rivals.values()}), True

    def nearness(at: int) -> float:
        failing = regions[at].lines[regions[at].failing]
        return max(likeness(line, failing) for line in block[:200]) + (at == 0) / 8

    return [max(places, key=nearness)], False


def place_diff(block: list[str], region: Region) -> list[Splice]:
    """Each run of changed lines, found by its text: a model's line numbers are guesses."""
    body = [
        line for line in block if not line.startswith(("--- ", "+++ ", "diff ", "index ", "\\"))
    ]
    splices = []
    for hunk in re.split(r"(?m)^@@.*\n?", "\n".join(body)):
        lines = trimmed(hunk.split("\n"))
        old = [line[1:].strip() for line in lines if line[:1] != "+" and line[1:].strip()]
        new = [line[1:] for line in lines if line[:1] != "-"]
        filled = [at for at, line in enumerate(region.lines) if line.strip()]
        texts = [region.lines[at].strip() for at in filled]
        found = [
            i for i, t in enumerate(texts) if [t] == old[:1] and texts[i : i + len(old)] == old
        ]
        if found:
            first = min(found, key=lambda index: abs(filled[index] - region.failing))
            splices.append(Splice(filled[first], filled[first + len(old) - 1] + 1, new))
        elif lines:
            return []
    return splices


def is_diff(block: list[str]) -> bool:
    marks = {line[:1] for line in block if line}
    has_hunks = any(line.startswith("@@") for line in block)
    return bool(marks & {"+", "-"}) and (has_hunks or marks <= {"+", "-", " "})


def _headers(block: list[str], region: Region) -> list[int]:
    header = region.lines[region.header or 0]
    if region.is_python:
        name = re.escape("".join(re.findall(r"def\s+(\w+)", header)[:1]))
        pattern = re.compile(rf"\s*(?:async\s+)?def\s+{name}\b")
        return [at for at, line in enumerate(block) if pattern.match(line)]

    def opening(line: str) -> str:
        return re.sub(r"\basync\b|\bexport\b|\s", "", re.split(r"[,)]|\((?![\"'])", line)[0])

    opens = (at for at, line in enumerate(block) if line.rstrip().endswith(("{", "(", ",")))
    return [at for at in opens if opening(block[at]) == opening(header)]


def _function_at(block: list[str], header: int, region: Region) -> list[str]:
    levels = depths(block[header:], region.is_python)
    ends = (header + i for i, depth in enumerate(levels) if i and depth is not None and depth <= 0)
    if not region.is_python:
        last = next((at for at in ends if not block[at].rstrip().endswith("{")), len(block))
        return block[header : last + 1]
    end = next(ends, len(block))
    margin = len(indent_of(block[header]))
    while re.match(rf"\s*$|\s{{0,{margin}}}#", block[end - 1]):
        end -= 1
    start = header
    for at, depth in reversed(list(enumerate(depths(block[:header], True)))):
        if depth is not None and not block[at].lstrip().startswith("@"):
            break
        start = start if depth is None else at
    return block[start:end]


def _start_of(function: list[str], region: Region) -> int:
    """Decorators that a model left out stay, unless one of them is what failed."""
    header = region.header or 0
    left_out = not function[0].lstrip().startswith("@") and region.failing >= header
    return header if left_out else region.start


def _opens(line: str, region: Region) -> bool:
    """Whether a body must follow it."""
    pattern = r".*:\s*(?:#[^'\"]*)?" if region.is_python else r".*\{\s*"
    return not is_remark(line) and bool(re.fullmatch(pattern, line[-200:]))


def _up_to_opening(block: list[str], region: Region) -> Splice | None:
    """An answer that stops at a line such as `if ...:` leaves all after that line as it is."""
    headers = _headers(block, region) if region.header is not None else []
    block = block[headers[-1] :] if headers else block
    lines, last = region.lines, _nested_statements(block, 0, region)[-1:]
    found = _nested_statements(region.shown, region.start, region)
    openings = [span for span in found if _opens(lines[span.stop - 1], region)]
    if not last or not openings:
        return None
    written = "\n".join(block[last[0].start :])

    def score(span: range) -> float:
        alike = likeness(written, "\n".join(lines[span.start : span.stop]), piece=r"\w+")
        return alike + (region.failing in span) / 4 - abs(span.start - region.failing) / 1000

    opening = max(openings, key=score)
    above, used = _shared(lines[: opening.start][::-1], block[: last[0].start][::-1])
    start, end = opening.start - above, opening.stop
    if start == region.failing + 1 and used < last[0].start:
        start -= 1  # The lines that are left over are the failing one, rewritten.
    if score(opening) < 0.45 or (headers and (start != region.header or end <= region.failing)):
        return None
    if start > region.failing:
        return _fragment(block, region)
    if region.is_python:  # The body moves with it, should the answer have nested it further.
        old, new = indent_of(lines[opening.start]), indent_of(block[last[0].start])
        after = (span.start for span in found if span.start >= end)
        end = next((at for at in after if len(indent_of(lines[at])) <= len(old)), region.end)
        body = lines[opening.stop : end]
        block = block + [new + line.removeprefix(old) if line else "" for line in body]
    return Splice(start, end, block)


def _nested_statements(lines: list[str], offset: int, region: Region) -> list[range]:
    """The lines of each statement, at any depth, without the remarks that follow it."""
    starts = [at for at, depth in enumerate(depths(lines, region.is_python)) if depth is not None]
    spans = []
    for start, end in pairwise([*starts, len(lines)]):
        while end > start + 1 and is_remark(lines[end - 1]):
            end -= 1
        spans.append(range(offset + start, offset + end))
    return spans


def _fragment(block: list[str], region: Region) -> Splice | None:
    """Find the failing line's counterpart, then take in the file's lines on either side of it."""
    pivot = _counterpart(block, region)
    if pivot is None:
        return None
    lines, failing = region.lines, region.failing
    above, _ = _shared(lines[:failing][::-1], block[:pivot][::-1])
    below, used = _shared(lines[failing + 1 :], block[pivot + 1 :])
    start, end, rest = failing - above, failing + 1 + below, block[pivot + 1 + used :]
    if end >= region.end and rest and not rest[0].strip():
        block = block[: pivot + 1 + used]  # what follows the code is an example of its use
    return Splice(start, end, block)


def _counterpart(block: list[str], region: Region) -> int | None:
    failing = region.lines[region.failing].strip()
    others = {line.strip() for line in region.lines} - {failing}

    def score(at: int) -> tuple[float, int]:
        pairs = ((at + step, region.failing + step) for step in range(-5, 6))
        agreeing = sum(
            block[a].strip() == region.lines[b].strip()
            for a, b in pairs
            if 0 <= a < len(block) and 0 <= b < len(region.lines)
        )
        return likeness(block[at], failing), agreeing

    new = [at for at, line in enumerate(block) if line.strip() not in others]
    scores = {at: score(at) for at in new}
    alike = [at for at in new if scores[at][0] >= 0.45]
    return max(alike, key=lambda at: scores[at][0] + scores[at][1] / 8, default=None)


def _shared(file: list[str], block: list[str]) -> tuple[int, int]:
    """How many lines of each, from the start, are versions of one another."""
    covered = used = missed = 0
    for at, line in enumerate(file):
        if is_remark(line):
            continue
        ahead = [text.strip() for text in block[used : used + REACH]]
        if line.strip() in ahead and (not missed or len(line.strip()) > 8):
            step: int | None = ahead.index(line.strip())
        elif not missed:
            step = next((i for i, text in enumerate(ahead) if likeness(text, line) >= ALIKE), None)
        else:
            step = None
        if step is not None:
            covered, used, missed = at + 1, used + step + 1, 0
        elif (missed := missed + 1) > 2:
            break
    return covered, used
