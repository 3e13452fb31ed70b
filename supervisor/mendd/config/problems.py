"""What is wrong with a configuration, gathered so that one run reports all of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mendd.config.lines import dotted, key_lines
from mendd.errors import BadInput

MAX_SHOWN = 50


class Invalid(Exception):
    """Why one value cannot be used, and the remedy. It never quotes a value that may be secret."""


class Place(NamedTuple):
    file: Path
    keys: tuple[str, ...] = ()

    def at(self, key: str) -> "Place":
        return Place(self.file, (*self.keys, key))


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest spelling, with a space before it; or nothing."""
    import difflib

    spellings = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word[:100].lower(), spellings, 1)
    return f' Did you mean "{spellings[near[0]]}"?' if near else ""


class Problems:
    def __init__(self) -> None:
        self.texts: dict[Path, str] = {}  # lines are looked up only if something is wrong
        self._found: dict[tuple[Place | None, str], None] = {}

    @property
    def full(self) -> bool:
        return len(self._found) > MAX_SHOWN

    def add(self, place: Place | None, message: str) -> None:
        """Without a place, the message names its own."""
        if not self.full:
            self._found[place, message] = None

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """Note a refusal, and go on after the block."""
        try:
            yield
        except (Invalid, BadInput) as error:
            self.add(place, str(error))

    def raise_any(self) -> None:
        if not self._found:
            return
        lines = {file: key_lines(text) for file, text in self.texts.items()}
        shown = [
            f"{_describe(place, lines[place.file])}: {message}" if place else message
            for place, message in list(self._found)[:MAX_SHOWN]
        ]
        if len(shown) > 1:
            count = f"More than {MAX_SHOWN}" if self.full else len(shown)
            shown.insert(0, f"{count} problems in the configuration:")
        raise BadInput("\n  ".join(shown))


def _describe(place: Place, lines: dict[tuple[str, ...], int]) -> str:
    keys = place.keys
    while keys and keys not in lines:  # a missing key is reported at its table
        keys = keys[:-1]
    return f"{place.file}, line {lines.get(keys, 1)}: {dotted(place.keys)}"
