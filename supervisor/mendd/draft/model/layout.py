"""Fitting a model's lines into a file: its indentation, and its own text wherever none changed."""

import re

from mendd.code.diffs import differences
from mendd.code.javascript import tokens

Depths = list[int | None]  # None for a line that starts no statement

_PYTHON = re.compile(
    r"""\#[^\n]*|(\"\"\"|''')(?:\\.|(?!\1).)*+(?:\1|\Z)|(["'])(?:\\.|(?!\2)[^\n])*+\2?"""
    r"|\\\n|\S",
    re.DOTALL,
)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def depths(lines: list[str], is_python: bool) -> Depths:
    """How deep each line is nested, counted from the first."""
    found = _python_depths(lines) if is_python else _javascript_depths(lines)
    first = next((depth for depth in found if depth is not None), 0)
    return [None if depth is None else depth - first for depth in found]


def refit(old: list[str], new: list[str], is_python: bool, *, keep: bool) -> list[str]:
    """`new`, laid out to stand in for `old`. With `keep`, unchanged lines are `old`'s own."""
    was, now = depths(old, is_python), depths(new, is_python)
    fitted = _indented(new, now, _indents(old, was, "    " if is_python else "  "))
    if not keep:
        return fitted
    result = list(old)
    for gone, come in reversed(differences(_keys(old, was), _keys(new, now))):
        # Models drop comments and move blank lines.
        if not all(is_remark(old[at]) for at in gone) or any(new[at].strip() for at in come):
            result[gone.start : gone.stop] = fitted[come.start : come.stop]
    return result


def is_remark(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith(("#", "//"))


def _keys(lines: list[str], levels: Depths) -> list[tuple[str, int | None]]:
    return [(line.strip(), depth) for line, depth in zip(lines, levels, strict=True)]


def _indents(lines: list[str], levels: Depths, unit: str) -> dict[int, str]:
    """The file's own indentation at each depth, continued in its own steps."""
    indents: dict[int, str] = {}
    for line, depth in zip(lines, levels, strict=True):
        if depth is not None:
            indents.setdefault(depth, indent_of(line))
    base = indents.setdefault(0, "")
    unit = indents.get(1, "").removeprefix(base) or ("\t" if "\t" in base else unit)
    for depth in range(1, 40):
        indents.setdefault(depth, indents[depth - 1] + unit)
        indents.setdefault(-depth, indents[1 - depth][: -len(unit)])
    return indents


def _indented(lines: list[str], levels: Depths, indents: dict[int, str]) -> list[str]:
    result = []
    theirs, ours = indent_of(lines[0]) if lines else "", indents[0]
    for line, depth in zip(lines, levels, strict=True):
        if depth is not None:
            theirs, ours = indent_of(line), indents.get(depth, indent_of(line))
        shifts = line.strip() and line.startswith(theirs)
        if depth is None and is_remark(line) and line.strip():
            result.append(ours + line.strip())
        else:
            result.append(ours + line[len(theirs) :] if shifts else line)
    return result


def _python_depths(lines: list[str]) -> Depths:
    found: Depths = [None] * len(lines)
    widths: list[int] = []
    depth = 0
    for at, after_colon in _python_statements("\n".join(lines)):
        width = len(indent_of(lines[at]).expandtabs(4))
        if not widths:
            widths = [width]
        elif width > widths[-1] and after_colon:
            widths.append(width)
            depth += 1
        elif width > widths[-1]:
            widths[-1] = width  # the line before lost its indentation, as a first line often does
        while width < widths[-1]:
            widths = widths[:-1] or [width]
            depth -= 1
        found[at] = depth
    return found


def _python_statements(text: str) -> list[tuple[int, bool]]:
    """The line of each statement, and whether the one before it opened a block."""
    starts = []
    line = done = brackets = 0
    last, ended_on = "", -1
    for token in _PYTHON.finditer(text):
        if token[0][0] == "#":
            continue
        line += text.count("\n", done, token.start())
        done = token.start()
        if line > ended_on and not brackets:
            starts.append((line, last == ":"))
        last, ended_on = token[0], line + token[0].count("\n")
        brackets = max(0, brackets + (last in "([{") - (last in ")]}"))
    return starts


def _javascript_depths(lines: list[str]) -> Depths:
    text = "\n".join(lines)
    found: Depths = [None] * len(lines)
    opened: list[int] = []  # the depth of each open bracket's line
    line = done = depth = floor = 0
    ended_on = -1
    for token in tokens(text):
        line += text.count("\n", done, token.start)
        done = token.start
        closes = token.text in (")", "]", "}")
        if line > ended_on:
            found[line] = depth = (opened[-1] + 1 if opened else floor) - closes
        ended_on = line + token.text.count("\n")
        if token.text in ("(", "[", "{"):
            opened.append(depth)
        elif closes and opened:
            depth = min(depth, opened.pop())
        elif closes:
            floor = depth
    return found
