"""Between a file's bytes and the text that drafters see, and the differences of two versions."""

import codecs
import io
import re
import tokenize
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

from msgspec.structs import replace

from mendd.crash.model import Crash, Frame

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Hunk(NamedTuple):
    """Line numbers, from 1. An empty range stands before the line that it starts at."""

    old: range
    new: range


def _encoding(data: bytes) -> str:
    try:
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
    except SyntaxError as error:
        raise ValueError(error.msg) from error


def decode(data: bytes) -> str:
    """With `\\n` line ends and no byte-order mark. Raises ValueError if it is not text."""
    text = data.removeprefix(codecs.BOM_UTF8).decode(_encoding(data))
    if "\0" in text:
        raise ValueError("it holds a NUL byte")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encode(text: str, original: bytes) -> bytes:
    """Save `text` as `original` was saved. Lines that have not changed keep their very bytes."""
    body = original.removeprefix(codecs.BOM_UTF8)
    old, new = body.splitlines(keepends=True), lines_of(text)
    encoding, pieces, done = _encoding(original), [original[: len(original) - len(body)]], 0
    for hunk in hunks(decode(original), text):
        pieces += old[done : hunk.old.start - 1]
        end = _line_end(old, hunk.old.start - 1)
        pieces += (new[n - 1].replace("\n", end).encode(encoding) for n in hunk.new)
        done = hunk.old.stop - 1
    data = b"".join(pieces + old[done:])
    if decode(data) != text:
        raise ValueError("it would not read back as it was written")
    return data


def _line_end(lines: list[bytes], near: int) -> str:
    for line in reversed(lines[max(near - 2, 0) : near + 1]):
        if end := line[len(line.rstrip(b"\r\n")) :]:
            return end.decode()
    return "\n"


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


def follow(crash: Crash, file: str, changes: Sequence[Hunk]) -> Crash | None:
    """The same crash in the changed file, or None if its failing line was changed."""

    def frames(stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
        return tuple(
            replace(f, line=moved_line(f.line, changes)) if f.file == file and f.line else f
            for f in stack
        )

    chain = tuple(replace(raised, frames=frames(raised.frames)) for raised in crash.chain)
    crash = replace(crash, frames=frames(crash.frames), chain=chain)
    if crash.file != file or not crash.line:
        return crash
    line = moved_line(crash.line, changes)
    return replace(crash, line=line) if line else None


def arises_in_change(crash: Crash, file: str, before: str, after: str) -> bool:
    """Whether the crash passes through something that the change wrote."""
    old = lines_of(before)
    for hunk in hunks(before, after):
        was = "".join(old[n - 1] for n in hunk.old)
        for frame in own_frames(crash):
            if frame.file == file and frame.line in hunk.new and not _stood(crash, frame, was):
                return True
    return False


def _stood(crash: Crash, frame: Frame, was: str) -> bool:
    """Whether the part of a changed line that failed was there before the change."""
    if crash.type == "ImportError" and (names := re.findall(r"'([\w.]+)'", crash.message)):
        return set(names) <= set(re.findall(r"[\w.]+", was))
    return frame.span is not None and frame.source[slice(*frame.span)] in was


def own_frames(crash: Crash) -> list[Frame]:
    """The culprit first."""
    stacks = (crash.frames, *(raised.frames for raised in crash.chain))
    return [frame for stack in stacks for frame in reversed(stack) if frame.own]
