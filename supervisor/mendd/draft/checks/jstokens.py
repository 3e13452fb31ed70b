"""Enough of a JavaScript lexer to tell code from comments, strings and patterns."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<skip>\s+|//[^\n]*|\A\#![^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<text>"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)
      | \d[\w.]*|[\w$]+|=>|\.\.\.|\?\.(?!\d)|[=!]==?|(?:\?\?|&&|\|\||[-+*/%<>])=?|.""",
    re.VERBOSE | re.DOTALL,
)
_PATTERN = re.compile(r"/(?![*/])(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,500}+/[a-z]*")
_TEMPLATE = re.compile(r".(?:[^`\\$]|\\.|\$(?!\{))*+(?:`|\$\{)?", re.DOTALL)
_BEFORE_PATTERN = {*"(,=:[!&|?{;", "", "=>", "&&", "||", "??", "==", "===", "return", "case"}


class Token(NamedTuple):
    text: str
    start: int
    is_text: bool  # a string, a pattern, or the literal part of a template


def tokens(source: str) -> Iterator[Token]:
    at, last = 0, ""
    braces: list[bool] = []  # for each open brace, whether it is a template's `${`
    while at < len(source):
        char = source[at]
        if char == "`" or (char == "}" and braces[-1:] == [True]):
            found, is_text = _TEMPLATE.match(source, at), True
        elif char == "/" and last in _BEFORE_PATTERN and (found := _PATTERN.match(source, at)):
            is_text = True
        else:
            found = _TOKEN.match(source, at)
            is_text = found is not None and found.lastgroup == "text"
        assert found is not None  # both patterns take any character
        if char == "}" and braces:
            braces.pop()
        if char == "{" or (char in "`}" and found[0].endswith("${")):
            braces.append(char != "{")
        if found.lastgroup != "skip":
            last = found[0]
            yield Token(last, at, is_text)
        at = found.end()


def closers(words: Sequence[str]) -> dict[int, int]:
    """For the index of each opening bracket, that of the bracket that closes it."""
    closing, opened = {}, []
    for at, word in enumerate(words):
        if word in ("(", "[", "{"):
            opened.append(at)
        elif word in (")", "]", "}") and opened:
            closing[opened.pop()] = at
    return closing
