"""The statements of a Python file that can run. Dead code is left out, so it counts as deleted."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mendd.base.text import one_line
from mendd.code.source import Source
from mendd.code.syntax import BLOCKS, Definition, Function, Importing, assigned
from mendd.draft.checks.python.constants import is_constant, truth

Within = tuple[tuple[ast.AST, str], ...]  # each a statement, and the name of one of its blocks


@dataclass(eq=False)
class Statement:
    """A simple statement, or the head of a compound one."""

    source: Source
    node: ast.AST
    scope: str  # the dotted name of the function or class around it
    within: Within  # the blocks around it in that scope, outermost first
    flags: dict[str, ast.expr]  # the file's new variables that are set once, to a constant

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """Itself and its expressions, without those that cannot run."""
        nodes = [self.node]
        for node in nodes:
            if isinstance(node, ast.IfExp) and (always := truth(node.test, self.flags)) is not None:
                nodes.append(node.body if always else node.orelse)
            elif isinstance(node, ast.BoolOp):
                stop = isinstance(node.op, ast.Or)
                ends = [i for i, v in enumerate(node.values) if truth(v, self.flags) is stop]
                nodes += node.values[: ends[0] + 1] if ends else node.values
            else:
                nodes += _head(node)
        return nodes

    @cached_property
    def code(self) -> str:
        """Equal for equal code, whatever its layout."""
        if _is_compound(self.node):
            parts = [*map(ast.dump, _head(self.node))]
            return f"{type(self.node).__name__} {getattr(self.node, 'name', '')} {parts}"
        return ast.dump(self.node)

    def key(self, *, as_written: bool = False) -> tuple[object, ...]:
        """Its place and its code. `as_written` is much quicker, but tells layouts apart."""
        place = self.scope, *((type(owner), block) for owner, block in self.within)
        source, node = self.source, self.node
        if not as_written or not isinstance(node, ast.stmt) or isinstance(node, ast.Match):
            return place, self.code
        start = source.start(min((node, *getattr(node, "decorator_list", ())), key=source.start))
        end = source.start(node.body[0]) if hasattr(node, "body") else source.end(node)
        return place, source.text[start:end]

    @property
    def lines(self) -> range:
        numbers = [node.lineno for node in self.nodes if hasattr(node, "lineno")]
        return range(min(numbers, default=0), max(numbers, default=0) + 1)

    def __str__(self) -> str:
        lines = ast.unparse(self.node).strip().split("\n")
        return "`" + one_line(next(line for line in lines if line[:1] != "@"), 60) + "`"


class Reachable:
    """Given the `earlier` text, new switches and new unused functions are seen through."""

    def __init__(self, source: Source, earlier: str | None = None) -> None:
        self._source = source
        self._new_words = _words(source.text) - _words(earlier) if earlier else set()
        self._flags: dict[str, ast.expr] = {}
        for name in self._new_words & source.named.keys():
            stores = [n for n in source.named[name] if isinstance(getattr(n, "ctx", 0), ast.Store)]
            match [source.parent(each) for each in stores]:
                case [ast.Assign([ast.Name()], ast.Constant() as value)]:
                    self._flags[name] = value
                case [] if name == "TYPE_CHECKING":
                    self._flags[name] = ast.Constant(False)
        self.statements: list[Statement] = []
        self._read(source.tree.body, "", ())

    def _read(self, block: list[ast.stmt], scope: str, within: Within) -> bool:
        """Note the statements that can run, and return whether control never leaves by the end."""
        for node in block:
            if is_filler(node) or self._is_unused(node):
                continue
            self.statements.append(Statement(self._source, node, scope, within, self._flags))
            if isinstance(node, Definition):
                self._read(node.body, f"{scope}.{node.name}".lstrip("."), ())
            elif self._read_blocks(node, scope, within):
                return True
        return False

    def _read_blocks(self, node: ast.AST, scope: str, within: Within) -> bool:
        dead = None
        if isinstance(node, ast.If | ast.While | ast.For):
            always = truth(node.iter if isinstance(node, ast.For) else node.test, self._flags)
            if always is False:
                dead = "body"
            elif always and isinstance(node, ast.If):
                dead = "orelse"
        ends = [
            self._read(getattr(node, name), scope, (*within, (node, name)))
            for name in BLOCKS
            if name != dead and hasattr(node, name)
        ]
        if isinstance(node, ast.If | ast.With):
            return all(ends)
        if isinstance(node, ast.Try):
            return ends[0] and not node.handlers
        return isinstance(node, ast.Return | ast.Raise | ast.Continue | ast.Break)

    def _is_unused(self, node: ast.AST) -> bool:
        if not isinstance(node, Function) or node.name not in self._new_words:
            return False
        is_method = isinstance(self._source.parent(node), ast.ClassDef)
        return not (self._source.named[node.name] or node.decorator_list or is_method)


def is_filler(node: ast.AST) -> bool:
    """`pass`, `...`, a docstring, or `x = x`."""
    match node:
        case ast.Assign([ast.Name(id=target)], ast.Name(id=source)):
            return target == source
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and is_constant(node.value))


def binds(node: ast.AST) -> set[str]:
    """The plain names that a definition, an import or an assignment binds."""
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, Importing):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    return assigned(node) if isinstance(node, ast.Assign | ast.AnnAssign) else set()


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _head(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child


def _is_compound(node: ast.AST) -> bool:
    return hasattr(node, "body") or isinstance(node, ast.Match)
