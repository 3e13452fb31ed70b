"""One version of a file, seen as statements and definitions. Line numbers here count from 0."""

import ast
import builtins
import io
import keyword
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from mendd.base.text import encoding_of

MAX_SOURCE = 2 * 1024 * 1024

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_NAMES = {*keyword.kwlist, *dir(builtins), "self", "cls", "this", "const", "let", "var"}
_PROSE = re.compile(r"""#.*|(?<!f)"[^"\n]*"|(?<!f)'[^'\n]*'""")
_NAME = re.compile(r"\b[^\W\d]\w*")
_DECLARED = re.compile(r"\b(?:def|class|function|as|const|let|var) +(\w+)")
_ASSIGNED = re.compile(r"\s*+(?:for ([\w, ()]{1,200}) in |([^=(\n]{1,200})(?<![!<>])=(?!=))")
_IMPORT = re.compile(r"\s*+(?:from [\w.]+ )?import\b")


class Unit(NamedTuple):
    """A statement at the top of a file or a class: the smallest thing that an excerpt keeps."""

    lines: range
    name: str  # `Class.method`, or empty for what is not a function or class
    headers: tuple[range, ...]  # of the classes around it
    node: ast.stmt


class Source:
    def __init__(self, text: str, *, python: bool = True) -> None:
        self.text = text
        self.lines = [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []
        self.tree = parse(text) if python else None
        self.units = list(self._units(self.tree.body, "", ())) if self.tree else []
        self.unit_at = {line: unit for unit in self.units for line in unit.lines}
        self.statements = self._statements()
        self.statement_at = {line: lines for lines in self.statements for line in lines}

    def cut(self, lines: range) -> str:
        return "".join(self.lines[lines.start : lines.stop])

    def function_at(self, line: int) -> str:
        unit = self.unit_at.get(line)
        return unit.name if unit and isinstance(unit.node, _FUNCTIONS) else ""

    def class_at(self, line: int) -> str:
        """The name of the innermost class whose head or member holds the line."""
        if not (unit := self.unit_at.get(line)):
            return ""
        if isinstance(unit.node, ast.ClassDef):
            return unit.node.name
        return self.class_at(unit.headers[-1].start) if unit.headers else ""

    def _units(
        self, body: list[ast.stmt], prefix: str, headers: tuple[range, ...]
    ) -> Iterator[Unit]:
        for node in body:
            name = prefix + node.name if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else ""
            if isinstance(node, ast.ClassDef) and node.body[0].lineno > node.lineno:
                header = range(_start(node), self._header_end(node, node.body[0]))
                yield Unit(header, name, headers, node)
                yield from self._units(node.body, f"{name}.", (*headers, header))
            else:
                yield Unit(range(_start(node), node.end_lineno or node.lineno), name, headers, node)

    def _statements(self) -> list[range]:
        """Every line once: a simple statement, or the header of a block, is a single range."""
        continued: set[int] = set()
        for node in ast.walk(self.tree) if self.tree else ():
            if isinstance(node, ast.stmt) and not isinstance(node, ast.Match):
                body = getattr(node, "body", None)
                end = self._header_end(node, body[0]) if body else node.end_lineno
                continued.update(range(node.lineno, end or node.lineno))
        starts = [line for line in range(len(self.lines)) if line not in continued]
        return list(map(range, starts, [*starts[1:], len(self.lines)]))

    def _header_end(self, node: ast.stmt, first: ast.stmt) -> int:
        end = max(_start(first), node.lineno)
        while end > node.lineno and self.lines[end - 1].strip()[:1] in ("", "#"):
            end -= 1
        return end


def _start(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1


def parse(text: str) -> ast.Module | None:
    try:
        return parse_or_raise(text)
    except SyntaxError:
        return None


def parse_or_raise(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error) or "nested too deeply") from error


def decode(data: bytes) -> str:
    """As Python would read it, by its `coding` line or byte-order mark. Raises ValueError."""
    encoding = encoding_of(data)
    try:
        if encoding == "utf-8-sig":
            encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return tidy(data.decode(encoding))
    except (SyntaxError, LookupError) as error:
        raise ValueError(str(error)) from error


def tidy(text: str) -> str:
    """The same text however it was saved: no byte-order mark, and each line ends in `\\n`."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.encode(errors="replace").decode()
    return text.rstrip("\n") + "\n" if text.strip() else ""


def names_in(code: str) -> set[str]:
    """Variables, members and functions. Found by pattern, so that any fragment will do."""
    return set(_NAME.findall(_PROSE.sub("", code))) - _NOT_NAMES


def is_import(code: str) -> bool:
    return bool(_IMPORT.match(code))


def bound_by(statement: str) -> set[str]:
    """The names that a statement imports, defines or assigns."""
    code = _PROSE.sub("", statement)
    if found := _IMPORT.match(code):
        return names_in(code[found.end() :])
    if declared := _DECLARED.findall(code):
        return set(declared)
    found = _ASSIGNED.match(code)
    return names_in(found[1] or found[2]) if found else set()
