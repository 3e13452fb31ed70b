"""Text with holes for what is known only later: variables, and a replica's number.

A hole is written between two NULs, which no real setting can hold, so that it passes through
the other supervisor's splitting and unquoting in one piece:

    NAME        a variable
    *NAME       a variable whose value is split into words
    +8000+04d   the replica's number, plus 8000, in printf's format 04d
"""

import graphlib
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from mendd.config.importers.conversion import Settings
from mendd.config.model import REPLICA
from mendd.config.problems import Invalid
from mendd.config.variables import escape

HOLE = re.compile("\0([^\0]*)\0")
IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLAIN_NUMBER = "+0+d"


def variable(name: str, *, split: bool = False) -> str:
    return f"\0*{name}\0" if split else f"\0{name}\0"


def number(start: int = 0) -> str:
    return f"\0+{start}+d\0"


def variables_in(text: str) -> list[str]:
    return [hole.lstrip("*") for hole in HOLE.findall(text) if hole[0] != "+"]


def has_number(text: str) -> bool:
    return any(hole[0] == "+" for hole in HOLE.findall(text))


def needs_shell(text: str) -> bool:
    return any(hole[0] in "*+" and hole != _PLAIN_NUMBER for hole in HOLE.findall(text))


def _render(text: str, literal: Callable[[str], str], fill: Callable[[str], str]) -> str:
    pieces = HOLE.split(text)
    return "".join(fill(p) if odd % 2 else literal(p) for odd, p in enumerate(pieces) if p)


def filled(text: str, values: Mapping[str, str]) -> str:
    """As the first replica would see it. Raises KeyError for a variable that is not set."""

    def fill(hole: str) -> str:
        if hole[0] != "+":
            return values[hole.lstrip("*")]
        _, start, form = hole.split("+")
        return f"%{form}" % int(start)

    return _render(text, str, fill)


def for_config(text: str, fallbacks: Mapping[str, str] = {}) -> str:
    """As mendd's configuration spells it. A number loses its offset and format."""

    def fill(hole: str) -> str:
        if hole[0] == "+":
            return REPLICA
        fallback = fallbacks.get(hole, "")
        return (
            f"${{{hole}:-{escape(fallback)}}}"
            if re.fullmatch("[^}$]+", fallback)
            else f"${{{hole}}}"
        )

    def literal(piece: str) -> str:
        # A last "$" would join the "${" of a hole after it, and make that literal.
        return escape(piece[:-1]) + "${MENDD_DOLLAR:-$}" if piece[-1] == "$" else escape(piece)

    return _render(text, literal, fill) if "\0" in text else escape(text)


def for_shell(word: str) -> str:
    def fill(hole: str) -> str:
        if hole[0] == "*":
            return f"${{{hole[1:]}?}}"
        if hole[0] != "+":
            return f'"${{{hole}?}}"'
        _, start, form = hole.split("+")
        value = "$MENDD_REPLICA" if start == "0" else f"$((MENDD_REPLICA + {start}))"
        return f'"{value}"' if form == "d" else f'"$(printf %{form} {value})"'

    return _render(word, shlex.quote, fill) or "''"


def launch(words: Sequence[str], env: Mapping[str, str], cd: str | None = None) -> Settings:
    """`command` and `env`. The command is a list unless only a shell can fill the holes."""
    exported = {name: value for name, value in env.items() if needs_shell(value)}
    steps = [f"export {shlex.quote(name)}={for_shell(value)}" for name, value in exported.items()]
    if cd:
        steps.append(f"cd {for_shell(cd)}")
    if any(hole[0] == "*" for word in words for hole in HOLE.findall(word)):
        steps.append("set -f")  # split words, but expand no globs
    settings: Settings = {"command": [for_config(word) for word in words]}
    if steps or any(map(needs_shell, words)):
        settings["command"] = " && ".join([*steps, "exec " + " ".join(map(for_shell, words))])
    if rest := {name: value for name, value in env.items() if name not in exported}:
        settings["env"] = {name: for_config(rest[name]) for name in _readers_first(rest)}
    return settings


def _readers_first(env: Mapping[str, str]) -> list[str]:
    """A hole here means the inherited variable, so it must be read before that is replaced."""
    order: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(env, ()))
    for name, value in env.items():
        for other in variables_in(value):
            if other != name and other in env:
                order.add(other, name)
    try:
        return list(order.static_order())
    except graphlib.CycleError as error:
        names = " and ".join(error.args[1][1:])
        raise Invalid(f"{names} are set from each other. Write out one of them.") from error
