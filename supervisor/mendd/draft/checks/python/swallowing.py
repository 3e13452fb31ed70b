"""Drafts that hide the failure: a new or wider handler that neither raises nor does the work."""

import ast
from collections import Counter
from collections.abc import Iterator

from mendd.code.flow import may_mean
from mendd.code.source import Source
from mendd.code.syntax import Exit, Importing, is_output, name_of
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python.constants import is_constant
from mendd.draft.checks.python.difference import Difference
from mendd.draft.checks.python.statements import Statement, binds

_BROAD = {"BaseException", "Exception", "BaseExceptionGroup", "ExceptionGroup"}
_HOOKS = {"excepthook", "unraisablehook", "set_exception_handler"}
_Try = ast.Try | ast.TryStar


def objections(change: Difference) -> Iterator[Finding]:
    generator_ends = change.fault.family == "exhausted"
    old, new = (_handlers(statements, generator_ends) for statements in (change.olds, change.news))
    for _, caught in new - old:
        yield refuse(f"it swallows the failure: {caught} neither raises nor does the work")
    for was, now in (*change.moved.items(), *change.successor.items()):
        if _cover(now, generator_ends) > _cover(was, generator_ends):
            yield refuse(f"it swallows the failure: {now} is moved under a handler")
    for hook in change.gained(_hooks):
        yield refuse(f"it swallows the failure with `{hook}`")


def _handlers(statements: list[Statement], generator_ends: bool) -> Counter[tuple[str, str]]:
    return Counter(
        (statement.scope, catch)
        for statement in statements
        for catch in _catches(statement.source, statement.node, generator_ends)
    )


def _cover(statement: Statement, generator_ends: bool) -> int:
    """How many swallowing blocks are around a statement."""
    return sum(
        any(_catches(statement.source, owner, generator_ends))
        for owner, block in statement.within
        if block == "body"
    )


def _catches(source: Source, node: ast.AST, generator_ends: bool) -> Iterator[str]:
    """The ways in which a statement swallows a failure."""
    if isinstance(node, ast.With | ast.AsyncWith):
        for item in node.items:
            match item.context_expr:
                case ast.Call(func, args) if "contextlib.suppress" in may_mean(source, func):
                    yield from (f"`suppress({name_of(arg)})`" for arg in args)
    if isinstance(node, _Try):
        if _jumps(node.finalbody):
            yield "a `finally` that returns"
        for handler in node.handlers:
            for name in _caught(source, handler):
                ends = generator_ends and name in ("StopIteration", "StopAsyncIteration")
                if _swallows(node, handler, name, ends):
                    yield f"`except {name}`"


def _caught(source: Source, handler: ast.ExceptHandler) -> list[str]:
    if handler.type is None:
        return ["BaseException"]
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    meanings = [may_mean(source, kind) or {"Exception"} for kind in kinds]
    return sorted({name.rpartition(".")[2] for names in meanings for name in names})


def _swallows(node: _Try, handler: ast.ExceptHandler, caught: str, generator_ends: bool) -> bool:
    if _raises(handler.body) and not _jumps(handler.body):
        return False
    if generator_ends and isinstance(handler.body[-1], ast.Return | ast.Break):
        return False  # what an escaping StopIteration used to mean
    return caught in _BROAD or not _redoes(node.body, handler)


def _raises(block: list[ast.stmt]) -> bool:
    match block[-1:]:
        case [ast.If(body=body, orelse=orelse)]:
            return _raises(body) and _raises(orelse)
        case [ast.Raise(exc=error)]:
            return name_of(error) != "StopIteration"  # in a generator, that meant `return`
    return False


def _jumps(block: list[ast.stmt]) -> bool:
    nodes = (node for statement in block for node in ast.walk(statement))
    return any(isinstance(node, Exit) for node in nodes)


def _redoes(body: list[ast.stmt], handler: ast.ExceptHandler) -> bool:
    """Whether the handler gets, in another way, every result that the body was after."""
    redone = {
        _result(statement)
        for statement in handler.body
        if isinstance(statement, Importing) or _computes(statement, handler.name)
    }
    return all(_result(statement) in redone for statement in body if not is_output(statement))


def _result(statement: ast.stmt) -> str:
    match statement:
        case ast.Expr(ast.Call(args=args) | ast.Await(ast.Call(args=args))):
            return f"a call with {[*map(ast.unparse, args[:1])]}"
        case ast.Assign(targets=[target]):
            return ast.unparse(target)
    return " ".join(sorted(binds(statement))) or type(statement).__name__


def _computes(statement: ast.stmt, error: str | None) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return | ast.Expr):
        return False
    value = statement.value
    if value is None or is_constant(value) or is_output(statement) or isinstance(value, ast.Name):
        return False
    return not any(isinstance(node, ast.Name) and node.id == error for node in ast.walk(value))


def _hooks(statement: Statement) -> Iterator[str]:
    """Ways to catch without `except`."""
    for node in statement.nodes:
        match node:
            case ast.Attribute(attr=name) if name in _HOOKS:
                yield name
            case ast.keyword(arg="return_exceptions" | "ignore_errors" as name):
                yield name
            case ast.Name() | ast.Attribute() if "contextlib.suppress" in may_mean(
                statement.source, node
            ):
                yield "suppress"
            case ast.Return(value) if statement.scope.endswith("exit__") and name_of(value) == "":
                if getattr(value, "value", None):
                    yield "__exit__"
