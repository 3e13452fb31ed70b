"""What can be told about an expression without running it."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

_MAKERS = {"list", "dict", "set", "tuple", "str", "bytes", "int", "float", "bool", "frozenset"}
_MAKERS |= {"object", "iter", "range", "len", "Decimal", "Fraction", "Mock", "MagicMock"}
_LITERAL_PARTS = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.BinOp)
_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.Is: operator.eq,
    ast.NotEq: operator.ne,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def is_constant(node: ast.AST | None) -> bool:
    """Whether it depends on nothing: `0`, `[]`, `float("nan")`, `lambda x: None`."""
    match node:
        case None:
            return True
        case ast.Lambda(body=body):
            return is_constant(body)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _MAKERS:
            return all(map(is_constant, args))
        case ast.Attribute(value=ast.Name(), attr="nan" | "inf"):
            return True
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return isinstance(node, (*_LITERAL_PARTS, ast.JoinedStr)) and all(map(is_constant, parts))


def truth(node: ast.expr, flags: Mapping[str, ast.expr]) -> bool | None:
    """Whether a condition always holds, never holds, or (None) depends on the run."""
    match node:
        case ast.Name(id=name) if name in flags:
            return truth(flags[name], {})
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = truth(operand, flags)
            return None if inner is None else not inner
        case ast.BoolOp(op=op, values=values):
            decisive = isinstance(op, ast.Or)
            parts = {truth(value, flags) for value in values}
            return decisive if decisive in parts else None if None in parts else not decisive
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            return _compare(left, op, right)
        case ast.Call(func=ast.Name(id=name), args=[] | [_]) if name in _MAKERS - {"object"}:
            return truth(node.args[0], flags) if node.args and is_constant(node) else _bare(node)
        case ast.Subscript(slice=ast.Slice(upper=ast.Constant(value=0), step=None)):
            return False
    try:
        return bool(ast.literal_eval(node))
    except (ValueError, TypeError):
        return None


def _bare(call: ast.Call) -> bool | None:
    return None if call.args or call.keywords else False


def _compare(left: ast.expr, op: ast.cmpop, right: ast.expr) -> bool | None:
    try:
        compare = _COMPARISONS[type(op)]
        match left, right:
            case ast.Name(id=one), ast.Name(id=other) if one == other:
                return bool(compare(0, 0))
            case ast.Name(id="__name__"), ast.Constant(value=name) if name != "__main__":
                return bool(compare("__main__", name))
        return bool(compare(ast.literal_eval(left), ast.literal_eval(right)))
    except (KeyError, ValueError, TypeError):
        return None
