"""Places where a new function could differ from the old one, and no crash would show it."""

import ast
from collections.abc import Iterable

from mendd.draft.replay.source import Source
from mendd.draft.replay.syntax import brief, is_head


def masked_result(source: Source, uses: Iterable[ast.AST]) -> str:
    """A doubt, if a renamed function's result is taken apart under a handler that goes on."""
    for use in uses:
        call = source.parent(use)
        if not isinstance(call, ast.Call) or call.func is not use:
            continue
        for result in _results(source, call):
            if _is_taken_apart(source, result) and _is_handled(source, result):
                return f"an `except` would hide it if `{brief(use)}` now gave something else"
    return ""


def _results(source: Source, call: ast.Call) -> list[ast.AST]:
    """The call, and the reads of a variable that it is assigned to."""
    match source.parent(call):
        case ast.Assign(targets=[ast.Name(id=name)]):
            nodes = ast.walk(source.scope(call))
            return [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    return [call]


def _is_taken_apart(source: Source, result: ast.AST) -> bool:
    match parent := source.parent(result):
        case ast.Assign(targets=[ast.Tuple() | ast.List()]):
            return True
        case ast.Attribute():
            outer = source.parent(parent)  # A method, such as `strip`, is its type's own.
            return not (isinstance(outer, ast.Call) and is_head(parent, outer))
    return False


def _is_handled(source: Source, node: ast.AST) -> bool:
    return any(
        isinstance(outer, ast.Try)
        and any(source.holds(statement, node) for statement in outer.body)
        and not all(isinstance(handler.body[-1], ast.Raise) for handler in outer.handlers)
        for outer in source.outward(node)
    )
