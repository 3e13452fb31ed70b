"""Whether a value that a precedent made up, such as the 0 for a missing key, can stand here."""

import ast

from mendd.code.edits import Unfit
from mendd.code.flow import kind
from mendd.code.source import Source
from mendd.code.stdlib import exists
from mendd.code.syntax import (
    is_head,
)
from mendd.draft.replay.moves import is_typo


def check_default(after: Source, value: ast.AST, source: Source, node: ast.AST) -> str:
    """Raises Unfit if `value` could not be used as `node` is. Otherwise returns any doubt."""
    if after.variables(value):
        return ""
    text, made, parent = ast.unparse(value), kind(after, value), source.parent(node)
    if made and isinstance(parent, ast.Attribute):
        if exists(f"builtins.{made.replace('number', 'float')}.{parent.attr}") is False:
            raise Unfit(f"the precedent's {text} has no .{parent.attr}")
    elif made == "number" and (use := _unfit_for_number(source, node)):
        raise Unfit(f"the precedent's {text} cannot be {use}")
    return _likely_slip(source, node)


def _unfit_for_number(source: Source, node: ast.AST) -> str:
    parent = source.parent(node)
    if isinstance(parent, ast.Subscript | ast.Call) and is_head(node, parent):
        return "looked into or called"
    if getattr(parent, "iter", None) is node:
        return "looped over"
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
        return "added to text" if kind(source, parent) == "str" else ""
    return ""


def _likely_slip(source: Source, node: ast.AST) -> str:
    """A doubt, if a key is used only here, and another string in the file is nearly the same."""
    key = getattr(node.slice, "value", None) if isinstance(node, ast.Subscript) else None
    texts = [n.value for n in source.all(ast.Constant)]
    if not isinstance(key, str) or texts.count(key) != 1:
        return ""
    others = {text for text in texts if isinstance(text, str) and text.strip() != key}
    near = (text for text in others if abs(len(text) - len(key)) < 4)
    twin = min((text for text in near if is_typo(key, text)), default="")
    return twin and f"{key!r} may be a slip for {twin!r}, which a default would hide"
