"""Untangling one Python traceback that several workers have printed at the same time.

Each worker writes a frame at a time, so the frames are whole but mixed. Whichever worker is ahead
prints each frame first, so keeping only the first copy of each gives the traceback back.
"""

import re
from collections import Counter
from collections.abc import Iterator

from mendd.crash.report import CAUSE, CONTEXT, HEADER

_Piece = tuple[str, ...]

_FRAME = '  File "'
_ERROR = re.compile(r"(?:(?:[\w<>]++\.)++\w++|_?[A-Z]\w*[a-z]\w*+)(?:$|: )")
_STRAY_LINES = 20  # of other output in a row, after which the tracebacks are over


def untangle(lines: list[str]) -> list[str]:
    result: list[str] = []
    index = 0
    while index < len(lines):
        end, traceback = _mixed(lines, index) if lines[index] == HEADER else (index + 1, None)
        result += traceback or lines[index:end]
        index = end
    return result


def _mixed(lines: list[str], start: int) -> tuple[int, list[str] | None]:
    """Where the tracebacks from `start` end, and the one traceback if they are mixed copies."""
    kept, seen = [HEADER], Counter[_Piece]()
    frames: list[_Piece] = []
    unfinished, promised, overlapped = 0, 0, False  # `promised`: links that await their header
    link, has_error, end = "", False, start + 1
    for after, piece in _pieces(lines, start):
        line, is_new = piece[0], not seen[piece]
        seen[piece] += 1
        if line == HEADER:
            link = link if promised or unfinished else ""
            overlapped = overlapped or unfinished > 0
            unfinished, promised = unfinished + 1, max(promised - 1, 0)
        elif line in (CAUSE, CONTEXT):
            link, promised = line, promised + 1
        elif line.startswith(_FRAME) and is_new:
            if has_error and not link:
                break  # A different traceback has begun.
            kept += ["", link, "", HEADER, *piece] if has_error else piece
            link, has_error = "", False
            frames.append(piece)
        elif frames and unfinished and _ERROR.match(line):
            is_twin = seen[frames[-1]] > 1 and line.split(":")[0] == kept[-1].split(":")[0]
            if is_new and has_error and not is_twin:
                return after, None  # Two different errors, whose frames cannot be told apart.
            if is_new and not has_error:
                kept, has_error = [*kept, line], True
            unfinished, end = unfinished - 1, after
    if end == start + 1:
        return after, None
    return end, kept if overlapped and has_error and seen[frames[0]] > 1 else None


def _pieces(lines: list[str], start: int) -> Iterator[tuple[int, _Piece]]:
    """What each write held, a frame with its source or else a line, and where that ends."""
    strays = 0
    while start < len(lines) and strays < _STRAY_LINES:
        end, is_frame = start + 1, lines[start].startswith(_FRAME)
        while is_frame and end < len(lines) and lines[end].startswith("    "):
            end += 1
        yield end, tuple(lines[start:end])
        is_part = is_frame or lines[start] in ("", HEADER, CAUSE, CONTEXT)
        start, strays = end, 0 if is_part else strays + 1
