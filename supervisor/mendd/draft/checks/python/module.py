"""One version of a Python file: the steps that can run, and what its names stand for."""

import ast
import builtins
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from mendd.base.text import one_line
from mendd.draft.checks.python.constants import is_constant, truth

FILENAME = "<draft>"
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
Within = tuple[tuple[ast.AST, str], ...]  # each a statement, and the name of one of its blocks

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_OUTPUT = re.compile(
    r"p?print|(?:.*\.)?(?:debug|info|warn|warning|error|exception|critical|log|print_exc|pprint)"
    r"|.*std(?:out|err)\.write"
)


@dataclass(frozen=True, eq=False)
class Step:
    """A simple statement, or the head of a compound one."""

    node: ast.AST
    scope: str  # the dotted name of the function or class around it
    within: Within  # the blocks around it in that scope, outermost first
    nodes: tuple[ast.AST, ...]  # itself and its expressions, without those that cannot run
    text: str  # equal for equal code, whatever its layout

    @property
    def key(self) -> str:
        blocks = "/".join(type(owner).__name__ + block for owner, block in self.within)
        return f"{self.scope} {blocks} {self.text}"

    @property
    def lines(self) -> range:
        numbers = [node.lineno for node in self.nodes if hasattr(node, "lineno")]
        return range(min(numbers, default=0), max(numbers, default=0) + 1)

    def __str__(self) -> str:
        lines = ast.unparse(self.node).strip().split("\n")
        return "`" + one_line(next(line for line in lines if line[:1] != "@"), 60) + "`"


class Module:
    def __init__(self, text: str, earlier: str | None = None) -> None:
        """Given the `earlier` text, new switches and new unused functions are seen through."""
        self.text = text.removeprefix("\ufeff")
        self.tree = ast.parse(self.text, FILENAME)
        compile(self.text, FILENAME, "exec", dont_inherit=True)  # finds more than parsing does
        self.nodes = list(ast.walk(self.tree))
        self._new_words = _words(text) - _words(earlier) if earlier else set()
        self.flags = self._new_flags()
        self.steps: list[Step] = []
        self._read(self.tree.body, "", ())

    def resolve(self, node: ast.AST) -> set[str]:
        """The dotted names that an expression may stand for, through imports and aliases."""
        return _resolve(node, self._aliases)

    def is_imported(self, node: ast.AST) -> bool:
        """Whether a dotted name starts with an import."""
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id in self.imported

    @cached_property
    def variables(self) -> set[str]:
        """The parameters and assigned names that can stand for no import and no builtin."""
        names = {node.arg for node in self.nodes if isinstance(node, ast.arg)}
        plain = (node for node in self.nodes if isinstance(node, ast.Name))
        names |= {node.id for node in plain if isinstance(node.ctx, ast.Store)}
        foreign = {name.partition(".")[0] for each in self._aliases.values() for name in each}
        return names - foreign - self.imported - vars(builtins).keys() - {"__builtins__"}

    @cached_property
    def mentions(self) -> Counter[str]:
        """How often each name or attribute is read."""
        return Counter(
            node.id if isinstance(node, ast.Name) else node.attr
            for node in self.nodes
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
        )

    @cached_property
    def imported(self) -> set[str]:
        return {name for node in self.nodes if isinstance(node, Import) for name in binds(node)}

    @cached_property
    def _aliases(self) -> dict[str, set[str]]:
        aliases: dict[str, set[str]] = defaultdict(set)
        for node in self.nodes:
            if isinstance(node, Import):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    aliases[alias.asname or name].add(prefix + name)
        for node in self.nodes:
            match node:
                case (
                    ast.Assign([ast.Name(id=name)], value)
                    | ast.NamedExpr(ast.Name(id=name), value)
                    | ast.AnnAssign(ast.Name(id=name), _, ast.expr() as value)
                ):
                    meanings = _resolve(value, aliases)
                    aliases[name].update(sorted(meanings)[: max(0, 8 - len(aliases[name]))])
        return aliases

    def _new_flags(self) -> dict[str, ast.expr]:
        stores = Counter(
            n.id for n in self.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        )
        flags: dict[str, ast.expr] = {}
        if "TYPE_CHECKING" in self._new_words:
            flags["TYPE_CHECKING"] = ast.Constant(False)
        for node in self.nodes:
            match node:
                case ast.Assign([ast.Name(id=name)], ast.Constant() as value):
                    if name in self._new_words and stores[name] == 1:
                        flags[name] = value
        return flags

    def _read(self, block: list[ast.stmt], scope: str, within: Within) -> bool:
        """Note the steps that can run, and return whether control never leaves by the end."""
        for node in block:
            if is_filler(node) or self._is_unused(node):
                continue
            parts = list(_head(node))
            nodes = (node, *(inner for part in parts for inner in self._live(part)))
            text = _dump_head(node, parts) if _is_compound(node) else ast.dump(node)
            self.steps.append(Step(node, scope, within, nodes, text))
            if isinstance(node, Definition):
                self._read(node.body, f"{scope}.{node.name}".lstrip("."), ())
            elif self._read_blocks(node, scope, within):
                return True
        return False

    def _read_blocks(self, node: ast.AST, scope: str, within: Within) -> bool:
        dead = None
        if isinstance(node, ast.If | ast.While | ast.For):
            always = truth(node.iter if isinstance(node, ast.For) else node.test, self.flags)
            if always is False:
                dead = "body"
            elif always and isinstance(node, ast.If):
                dead = "orelse"
        ends = [
            self._read(getattr(node, name), scope, (*within, (node, name)))
            for name in _BLOCKS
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
        return not (self.mentions[node.name] or node.decorator_list or self._is_method(node))

    def _is_method(self, function: ast.AST) -> bool:
        return any(isinstance(n, ast.ClassDef) and function in n.body for n in self.nodes)

    def _live(self, node: ast.AST) -> Iterator[ast.AST]:
        waiting = [node]
        while waiting:
            node = waiting.pop()
            yield node
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.IfExp) and (always := truth(node.test, self.flags)) is not None:
                children = [node.body if always else node.orelse]
            elif isinstance(node, ast.BoolOp):
                stop = isinstance(node.op, ast.Or)
                ends = [i for i, v in enumerate(node.values) if truth(v, self.flags) is stop]
                children = list(node.values[: ends[0] + 1] if ends else node.values)
            waiting += children


def is_filler(node: ast.AST) -> bool:
    """`pass`, `...`, a docstring, or `x = x`."""
    match node:
        case ast.Assign([ast.Name(id=target)], ast.Name(id=source)):
            return target == source
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and is_constant(node.value))


def is_output(node: ast.AST) -> bool:
    """A statement that only prints or logs."""
    match node:
        case ast.Expr(ast.Call(func=function)):
            return _OUTPUT.fullmatch(ast.unparse(function)) is not None
    return False


def last_name(node: ast.AST | None) -> str:
    """`c`, for `c`, `a.b.c` and `a.b.c()`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def binds(node: ast.AST) -> list[str]:
    """The plain names that a definition, an import or an assignment binds."""
    if isinstance(node, Definition):
        return [node.name]
    if isinstance(node, Import):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name))
        return [name.id for name in names if isinstance(name.ctx, ast.Store)]
    return []


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _is_compound(node: ast.AST) -> bool:
    return any(hasattr(node, block) for block in _BLOCKS)


def _head(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield child


def _dump_head(node: ast.AST, parts: list[ast.AST]) -> str:
    return f"{type(node).__name__} {getattr(node, 'name', '')} {[*map(ast.dump, parts)]}"


def _resolve(node: ast.AST, aliases: dict[str, set[str]]) -> set[str]:
    match node:
        case ast.Name(id=name):
            starred = {module.removesuffix("*") + name for module in aliases.get("*", ())}
            found = aliases.get(name) or {name, *starred}
        case ast.Attribute(value=owner, attr=name):
            found = {f"{meaning}.{name}" for meaning in _resolve(owner, aliases)}
        case ast.Call(ast.Name(id="getattr"), [owner, ast.Constant(value=str(name)), *_]):
            found = {f"{meaning}.{name}" for meaning in _resolve(owner, aliases)}
        case ast.Call(ast.Name(id="__import__"), [ast.Constant(value=str(name)), *_]):
            found = {name}
        case _:
            found = set()
    return {re.sub(r"^(?:builtins|__builtins__)\.|^\w+\.(?=(?:os|sys)\.)", "", n) for n in found}
