"""supervisord's `%(name)s` expansions, and the two values that it splits after expanding."""

import re
import shlex
from collections.abc import Callable, Mapping

from mendd.config.importers import holes
from mendd.config.problems import Invalid, nearest
from mendd.config.values import MAX_TEXT

_EXPANSION = re.compile(r"%(?:%|\(([^()]*)\)([-0]{0,2}\d{0,2}(?:\.\d{1,2})?)([sdi]))?")
_QUOTING = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"|\\[^\0]|\0[^\0]*\0|['"].*""", re.DOTALL)
_SPECIAL = {"'": "'", '"': '"\\', "\0": "'\"\\"}  # to shlex, by the quote that is open


def expand(text: str, names: Mapping[str, str | int]) -> str:
    """An `ENV_X` that is not among the names becomes a hole."""
    length = len(text)

    def replace(found: re.Match[str]) -> str:
        nonlocal length
        value = "%" if found[0] == "%%" else _value(found[1], found[2], found[3], names)
        length += len(value)
        if length > MAX_TEXT:
            raise Invalid(f"grows past the limit of {MAX_TEXT:,} bytes. Shorten it.")
        return value

    return _EXPANSION.sub(replace, text)


def _value(name: str | None, width: str, kind: str, names: Mapping[str, str | int]) -> str:
    if name is None:
        raise Invalid(
            "has a % that starts no %(name)s. "
            "Fill it in if it is a placeholder, or write %% for a percent sign."
        )
    if name not in names:
        if name.startswith("ENV_") and holes.IDENTIFIER.fullmatch(name[4:]):
            return holes.variable(name[4:])
        raise Invalid(f"%({name[:60]}) is not known here.{nearest(name, ['here', *names])}")
    value = names[name]
    if isinstance(value, int):
        return f"%{width}{kind}" % value
    if name == "process_num":  # the hole for a replica's number, which takes this format
        form = width.lstrip("0") if kind == "s" else width  # Python pads text with spaces
        return value.replace("+d\0", f"+{form}d\0")
    return value if "\0" in value else f"%{width}s" % value


def split_environment(text: str) -> dict[str, str]:
    lexer = shlex.shlex(text)
    lexer.wordchars += "/.+-():\0"
    advice = 'Write NAME="value",OTHER="value", with each value in quotes.'
    try:
        tokens = list(lexer)
    except ValueError as error:
        raise Invalid(f"a quote is not closed. {advice}") from error
    env = {}
    for start in range(0, len(tokens), 4):
        match tokens[start : start + 3]:
            case [name, "=", value] if "\0" not in name:
                env[name] = value.strip("'\"")
            case _:
                raise Invalid(f"pair {start // 4 + 1} is not NAME=value. {advice}")
    return env


def split_command(text: str, values: Mapping[str, str], copied: Callable[[str], None]) -> list[str]:
    """The arguments. supervisord splits after expanding, so a value may add words or quotes.

    A hole can add words, by way of a shell. Quotes it cannot, so such a value is `copied` in.
    """

    def settle(piece: re.Match[str]) -> str:
        quote = piece[0][0]
        start, end = piece.span()
        alone = not (text[start - 1 : start] + text[end : end + 1]).strip()

        def one(hole: re.Match[str]) -> str:
            name, value = hole[1], values.get(hole[1])
            if name[0] == "+":
                return hole[0]
            if value and any(special in value for special in _SPECIAL[quote]):
                copied(name)
                return value
            may_split = alone or value is None or len(value.split()) != 1
            return holes.variable(name, split=quote == "\0" and may_split)

        return holes.HOLE.sub(one, piece[0])

    try:
        words = shlex.split(_QUOTING.sub(settle, text))
    except ValueError as error:
        raise Invalid(f"{str(error).lower()}. Close each quote before any comment.") from error
    if not words:
        raise Invalid("is empty. Give the program to run.")
    return words
