"""Which statements a fix has changed."""

import ast

from mendd.code import diffs
from mendd.code.syntax import parse


def changed_near(before: str, after: str, failing_line: int) -> list[tuple[int, int]]:
    """The first and the last line of each changed statement in the hunk nearest that line."""
    tree, changes = parse(after), diffs.hunks(before, after)
    if tree is None or not changes:
        return []
    nearest = min(
        changes, key=lambda h: max(h.old.start - failing_line, failing_line - h.old.stop + 1)
    )
    spans = sorted(_own_lines(node) for node in ast.walk(tree) if _leaves_a_trace(node))
    if not nearest.new:  # a deletion: the statement that it was in, or else the next
        return [span for span in spans if span[1] >= nearest.new.start][:1]
    return [span for span in spans if span[0] < nearest.new.stop and span[1] >= nearest.new.start]


def _leaves_a_trace(node: ast.AST) -> bool:
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    return isinstance(node, ast.stmt) and not isinstance(node, ast.Global | ast.Nonlocal)


def _own_lines(node: ast.AST) -> tuple[int, int]:
    assert isinstance(node, ast.stmt)
    body = getattr(node, "body", None)
    last = body[0].lineno - 1 if body else node.end_lineno or node.lineno
    return node.lineno, max(last, node.lineno)
