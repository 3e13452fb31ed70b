"""Finding the commits that fixed a crash: small changes whose message names the exception."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mendd.code.encoding import MAX_SOURCE, decode, tidy
from mendd.code.outline import is_import
from mendd.code.source import Source
from mendd.crash.kinds import kinds_of
from mendd.crash.model import Crash
from mendd.crash.read import read_crash
from mendd.errors import MenddError
from mendd.lessons import history
from mendd.lessons.history import Commit
from mendd.lessons.infer import FileChange, Guess, guesses
from mendd.lessons.lesson import crash_in, line_of

MAX_FILES = 3  # Python files that are not tests
MAX_LINES = 60  # added and removed in those, apart from indentation
MAX_MESSAGE = 20_000

_NAMED = r"[A-Za-z](Error|Exception)|StopIteration|Traceback|[Dd]ivi[a-z]+ by (zero|0)"
_TYPE = re.compile(r"\b(?:[A-Z]\w{0,60}(?:Error|Exception)|StopIteration)(?=s?\b)")
_BY_ZERO = re.compile(r"(?i)\bdivi[a-z]+ by (?:zero|0)\b")
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_NOT_SERVICE = re.compile(
    r"(?:^|/)(?:tests?|testing|docs?)/|(?:^|/)(?:test_|conftest)|_tests?\.py$"
)
_PROSE = re.compile(r"(?i)(?:fix|handle|avoid|use|add|check|guard|catch|don't|when|if|in|on)\b")
_ASIDE = re.compile(r" \(#\d+\)$| (?:on|in|under|with|since) (?:[Pp]ython ?)?3[\d.+]*.*")
# Python's own words, which may stand anywhere in a sentence.
_WORDING = {
    "AttributeError": r"(?:(?:module|type object) '[\w.]+'|'[\w.]+' object) has no attribute '\w+'",
    "ImportError": r"cannot import name '\w+' from '[\w.]+'",
    "ModuleNotFoundError": r"No module named '[\w.]+'",
    "NameError": r"name '\w+' is not defined",
    "IndexError": r"(?:list|tuple|string) index out of range",
    "TypeError": r"\b[\w.]{1,80}\(\) got an unexpected keyword argument '\w+'"
    r"|'\w+' object is not (?:subscriptable|iterable|callable)",
    "RuntimeError": r"dictionary changed size during iteration|generator raised StopIteration",
}


class Find(NamedTuple):
    crash: Crash
    before: str
    after: str


def suspects(folder: Path) -> list[Commit]:
    """The commits that name an exception, but for reverts and what they reverted."""
    found = history.commits(folder, f"{_NAMED}|This reverts commit")
    reverted = tuple(id for commit in found for id in _REVERTS.findall(commit.message))
    return [
        commit._replace(message=commit.message[:MAX_MESSAGE])
        for commit in found
        if not commit.id.startswith(reverted)
        and not (_REVERTS.search(commit.message) or commit.message.startswith("Revert "))
    ]


def finds_in(folder: Path, commit: Commit) -> Iterator[Find]:
    """One for each file in which the commit shows where the crash was."""
    edited = history.edited_files(folder, commit)
    files = [f for f in edited if f.path.endswith(".py") and not _NOT_SERVICE.search(f.path)]
    if len(files) > MAX_FILES:
        return
    # A file that is too large, missing from a partial clone or not text ends the reading.
    with contextlib.suppress(MenddError, ValueError, RecursionError):
        changes = {file.path: _change(folder, file) for file in files}
        if sum(change.size for change in changes.values()) > MAX_LINES:
            return
        for path, change in changes.items():
            crash = _crash(commit.message, path, change, alone=len(files) == 1)
            if crash and crash.file and kinds_of(crash):
                yield Find(crash, change.old.text, change.new.text)


def _change(folder: Path, file: history.Edited) -> FileChange:
    old, new = (history.blob(folder, id, MAX_SOURCE) for id in (file.old_blob, file.new_blob))
    return FileChange(Source.of_any(tidy(decode(old))), Source.of_any(tidy(decode(new))))


def _crash(message: str, path: str, change: FileChange, *, alone: bool) -> Crash | None:
    if not change.new.parsed:
        return None
    if 'File "' in message:
        crash = crash_in(message.encode(), change.old.text)
        own = [frame for frame in crash.frames if frame.own and frame.source]
        if any(line_of(frame, change.old) is not None for frame in own):
            return crash
    types = _TYPE.findall(message) + ["ZeroDivisionError"] * bool(_BY_ZERO.search(message))
    for type in list(dict.fromkeys(types))[:5]:
        raises_it = change.gains(rf"\braise {type}\b")
        if not raises_it and (guess := _guess(type, message, change, alone=alone)):
            return _as_if_logged(type, guess, path, change.old)
    return None


def _guess(type: str, message: str, change: FileChange, *, alone: bool) -> Guess | None:
    """Python's own words if the commit quotes them; else what the diff shows; else what is said."""
    inferred = guesses(type, change)
    quoted = type in _WORDING and re.search(_WORDING[type], re.sub('["`]', "'", message))
    if inferred and not quoted:
        return _likeliest(type, inferred, message)
    stated = quoted[0] if quoted else _stated(type, message)
    if not stated:
        return None
    same = [guess.line for guess in inferred if guess.message == stated]
    lines = same or _lines_naming(stated, change)
    if (
        not lines
        and alone
        and not (quoted and re.search(r"(?:attribute|named?|argument) '", stated))
    ):
        lines = [guess.line for guess in inferred] or _changed_code(change)
    return Guess(lines[0], stated) if lines else None


def _likeliest(type: str, inferred: list[Guess], message: str) -> Guess | None:
    """Where the diff fits several faults, only the commit's own words can choose."""
    if type in ("KeyError", "ImportError") or "NoneType" in inferred[0].message:
        rivals = inferred[:1]  # whichever it was, the kind is the same
    else:
        rivals = list({guess.message: guess for guess in reversed(inferred)}.values())
    words = set(re.findall(r"\w+", message))
    named = [g for g in inferred if words.intersection(re.findall(r"'(\w+)'", g.message)[-1:])]
    return named[0] if named else rivals[0] if len(rivals) == 1 else None


def _stated(type: str, message: str) -> str:
    """The text after `Type:`, unless it reads as the author's own words."""
    found = re.search(rf"""(["`]){type}: (.+?)\1|\b{type}: (.+)""", message)
    text = _ASIDE.sub("", found[2] or found[3]).strip() if found else ""
    return "" if _PROSE.match(text) else text


def _lines_naming(stated: str, change: FileChange) -> list[int]:
    names = re.findall(r"'(\w+)'", stated)[:: 1 if "import" in stated else -1][:1]
    lines = sorted(change.near, key=lambda line: (line not in change.changed, line))
    texts = ((line, change.old.cut(range(line, line + 1))) for line in lines)
    return [line + 1 for line, text in texts for name in names if re.search(rf"\b{name}\b", text)]


def _changed_code(change: FileChange) -> list[int]:
    lines = sorted(change.changed) + [hunk.old.start for hunk in change.hunks]
    texts = ((line, change.old.cut(range(line, line + 1)).strip()) for line in lines)
    return [line + 1 for line, text in texts if text and text[0] != "#" and not is_import(text)]


def _as_if_logged(type: str, guess: Guess, path: str, old: Source) -> Crash:
    """Through the same reader as a real log, so that its cause and kind are judged alike."""
    function = old.function_at(guess.line - 1).rpartition(".")[2] or "<module>"
    log = (
        "Traceback (most recent call last):\n"
        f'  File "/service/{path}", line {guess.line}, in {function}\n'
        f"    {old.lines[guess.line - 1].strip()}\n"
        f"{type}: {guess.message}"
    )
    return read_crash(log.removesuffix(": ").encode() + b"\n", root=Path("/service"))
