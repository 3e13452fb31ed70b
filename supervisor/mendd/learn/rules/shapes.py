"""From code that failed to patterns: what two places share, and whether that says enough."""

import ast
import copy
from collections.abc import Callable
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from mendd.code.compare import Comparison
from mendd.code.patterns import HOLE, hole_name, made_by, matches, pattern_text
from mendd.code.source import Source
from mendd.code.stdlib import members
from mendd.code.syntax import form, is_literal, is_text, label, last_name, parts, within
from mendd.config.problems import Invalid
from mendd.draft.replay.placed import PlacedFault

# How much of a place its shape keeps: the operation alone, also the calls that made its values,
# or also the names of its variables.
Detail = Literal["bare", "traced", "named"]

_PLAIN_TYPES = ("str", "bytes", "list", "dict", "set", "int")
_COMMON_MEMBERS = {name for kind in _PLAIN_TYPES for name in members(f"builtins.{kind}")}
_COMMON_CALLS = {"int", "float", "str", "bytes", "bool", "list", "dict", "set", "tuple", "open"}
_BUILTIN_OWNERS = ("str", "bytes", "list", "dict", "set", "tuple")


def shape_of(fault: PlacedFault, node: ast.AST, detail: Detail) -> ast.AST:
    """The failing code, with holes for whatever has no part in the fault."""
    shaper = _Shaper(fault.source, detail)
    if isinstance(node, ast.Call) and fault.keyword:
        keyword = ast.keyword(fault.keyword, _hole())
        return ast.Call(shaper.callee(node.func), [ast.Constant(...)], [keyword])
    if isinstance(node, ast.Call):
        return shaper.call(node)
    if isinstance(node, ast.BinOp) and form(node) == ("operator", "divide"):
        return ast.BinOp(_hole(), node.op, shaper.part(node.right))
    shape, update = _rebuilt(node, shaper.part), fault.source.parent(node)
    if isinstance(update, ast.AugAssign) and isinstance(shape, ast.Subscript):
        return ast.AugAssign(shape, update.op, _hole()) if update.target is node else shape
    return shape


class _Shaper(NamedTuple):
    source: Source
    detail: Detail

    def part(self, node: ast.AST) -> Any:
        if name := self.source.reference(node):
            return ast.Name(name.removeprefix("builtins."))
        if self.detail == "traced" and (call := made_by(self.source, node)):
            keywords = [ast.keyword(each.arg, _hole()) for each in call.keywords]
            func = _Shaper(self.source, "bare").callee(call.func)  # one step back is enough
            func = call.func if isinstance(call.func, ast.Name) and hole_name(func) else func
            return ast.Call(func, [_hole() for _ in call.args], keywords)
        if isinstance(node, ast.Call):
            return self.call(node)
        named = self.detail == "named" and _is_variable(node)
        if named or is_literal(node) or isinstance(node, ast.keyword):
            return _rebuilt(node, self.part)
        return _hole()

    def call(self, node: ast.Call) -> ast.AST:
        func = self.callee(node.func)
        shape = ast.Call(func, [*map(self.part, node.args)], [*map(self.part, node.keywords)])
        return _hole() if hole_name(func) else shape

    def callee(self, func: ast.expr) -> Any:
        if self.source.reference(func):
            return self.part(func)
        if isinstance(func, ast.Attribute):
            return ast.Attribute(self.part(func.value), func.attr)
        return func if isinstance(func, ast.Name) and self.detail != "bare" else _hole()


def shared(one: ast.AST, other: ast.AST) -> ast.AST:
    """The most that both shapes have in common."""
    ours, theirs = parts(one), parts(other)
    if label(one) != label(other) or ours.keys() != theirs.keys():
        return _hole()
    common = {part: shared(part, theirs[role]) for role, part in ours.items()}
    if isinstance(one, ast.Call) and hole_name(common[one.func]):
        return _hole()

    def part(child: ast.AST) -> ast.AST:
        return common[child] if child in common else _rebuilt(child, part)

    return _rebuilt(one, part)


def is_specific(shape: ast.AST, fault: PlacedFault) -> bool:
    """Whether it names anything. `$A / $B`, `$A[0]` and `$A.name` are in every program."""
    if isinstance(shape, ast.AugAssign) and fault.type == "KeyError":
        return True  # a tally: guards.py leaves out those that do not start empty
    if isinstance(shape, ast.Subscript):
        return is_text(shape.slice) or _names_anything(shape.value)
    if isinstance(shape, ast.Attribute):
        rare = fault.owner in _BUILTIN_OWNERS or len(shape.attr) > 8 or _calls_method(fault)
        rare = rare and fault.owner != "NoneType" and shape.attr not in _COMMON_MEMBERS
        return rare or _names_anything(shape.value)
    if isinstance(shape, ast.Call) and last_name(shape.func) in _COMMON_MEMBERS | {"len"}:
        receiver = parts(shape.func).values()
        return any(map(_names_anything, [*receiver, *shape.args, *shape.keywords]))
    return _names_anything(shape)


def _calls_method(fault: PlacedFault) -> bool:
    """Fields vary from one object to the next, but a class has a method or it does not."""
    return any(map(fault.source.is_called, fault.suspects))


def _names_anything(shape: ast.AST) -> bool:
    names = {last_name(node) for node in within(shape) if not hole_name(node)}
    telling = any(len(name) > 2 for name in names - _COMMON_CALLS - {"self", "cls"})
    return telling or any(is_text(node) for node in within(shape))


def text_of(shape: ast.AST) -> str:
    """With its holes lettered in order."""
    letters = iter(ascii_uppercase)

    def letter(node: ast.AST) -> ast.AST:
        return ast.Name(HOLE + next(letters, "_")) if hole_name(node) else _rebuilt(node, letter)

    return pattern_text(letter(shape))


def added_by(before: str, after: str) -> str:
    """A pattern for the first thing that a change brings in. Empty if none would tell it apart."""
    try:
        old, new = Source(before), Source(after)
        change = Comparison(old, Source(after))
        leaves = (now for pair in change.pairs.items() for _, now in change.leaves(*pair))
        for node in (*change.inserted[:5], *leaves):
            shape = _outline(change.after, node)
            if hole_name(shape) or is_literal(shape):
                continue
            text = text_of(shape)
            if len([*matches(text, new)]) > len([*matches(text, old)]):
                return text
    except (SyntaxError, ValueError, RecursionError, TimeoutError, Invalid):
        pass
    return ""


def _outline(source: Source, node: ast.AST) -> ast.AST:
    """Without its variables, or its strings, which may be secret."""
    if name := source.reference(node):
        return ast.Name(name.removeprefix("builtins."))
    is_method = isinstance(node, ast.Attribute) and source.is_called(node)
    wording = isinstance(node, ast.JoinedStr) or (is_text(node) and ast.unparse(node) != "''")
    if wording or (_is_variable(node) and not is_method):
        return _hole()
    return _rebuilt(node, lambda child: _outline(source, child))


def _rebuilt(node: ast.AST, part: Callable[[ast.AST], ast.AST]) -> ast.AST:
    """A copy, with each child that is code put through `part`."""

    def build(value: object) -> object:
        if isinstance(value, list):
            return [build(each) for each in value]
        return part(value) if isinstance(value, ast.AST) and value._fields else value

    built = copy.copy(node)
    for field, value in ast.iter_fields(node):
        setattr(built, field, build(value))
    return built


def _is_variable(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return _is_variable(node.value)
    return isinstance(node, ast.Name)


def _hole() -> ast.Name:
    return ast.Name(HOLE + "_")
