"""What a choice decides, in one plain sentence."""

import ast
from collections.abc import Sequence
from typing import Any

from mendd.base.text import one_line
from mendd.code.syntax import is_literal, is_text
from mendd.draft.nature.edits import Edit, changed_lines
from mendd.draft.nature.facts import Facts
from mendd.store.precedent import Precedent

_MAX_CODE = 60  # characters in one quotation; a sentence has at most four


def decision(facts: Facts, precedents: Sequence[Precedent]) -> str:
    edits = [*facts.change.edits] if facts.change.before else []
    if not edits:
        return _of_lines(facts.before, facts.after)
    beside = min((facts.beside(each) for each in precedents), key=len, default=edits)
    if 0 < len(beside) < len(edits):
        edits, lead = beside, "besides its precedent's fix, "
    else:
        lead = ""
    said = [*dict.fromkeys(_clause(facts, edit) for edit in edits)]
    # A clause that says when it acts tells a person the most.
    sentence = lead + min(said, key=lambda clause: not clause.startswith("when"))
    sentence += _and_more(len(said) - 1)
    if facts.leftover:
        sentence += f", but leaves {_quoted(facts.fault.name)} on line {facts.leftover}"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _and_more(count: int) -> str:
    return f", and makes {count} other change{'s' * (count > 1)}" if count else ""


def _of_lines(before: str, after: str) -> str:
    if not (found := changed_lines(before, after)):
        return "It changes nothing."
    old, new = (text.strip() for text in found[0])
    said = _swap(old, new) if old != new else "it changes the spacing"
    return f"I{said[1:]}{_and_more(len(found) - 1)}."


def _swap(old: str, new: str) -> str:
    if old and new:
        return f"it replaces {_quoted(old)} with {_quoted(new)}"
    return f"it adds {_quoted(new)}" if new else f"it removes {_quoted(old)}"


def _clause(facts: Facts, edit: Edit) -> str:
    old, new, source = edit.old, edit.new, facts.change.before
    if isinstance(old or new, ast.alias):
        return _swap(*(f"import {name}" if name else "" for name in (edit.was, edit.now)))
    if edit.now and not isinstance(old, ast.Call):
        return _swap(*(n.removeprefix("builtins.").lstrip(".") for n in (edit.was, edit.now)))
    parent = source.parent(old) if source and old else None
    fallback = _swap(*(ast.unparse(node) if node else "" for node in (old, new)))
    return (
        _of_statement(old, new)
        or _of_default(old, new)
        or _of_operation(old, new, parent)
        or fallback
    )


def _of_statement(old: Any, new: Any) -> str:
    match new:
        case ast.If(test, body, []) if old is None:
            return f"when {_case(test)}, it {_action(body)}"
        case ast.If(test, [only], orelse) if _same(only, old):
            action = _action(orelse) if orelse else f"skips {_code(old)}"
            return f"when {_case(test, False)}, it {action}"
        case ast.Try(body, [ast.ExceptHandler(kind, _, handling)]) if any(
            _same(s, old) for s in body
        ):
            error = _code(kind) if kind else "an error"
            return f"when {_code(old)} raises {error}, it {_action(handling)}"
    return ""


def _of_default(old: Any, new: Any) -> str:
    match old, new:
        case ast.Subscript(owner, key), ast.Call(ast.Attribute(same, "get"), [asked, *rest]) if (
            _same(owner, same) and _same(key, asked)
        ):
            return f"when {_key(key)} is missing, it uses {_value(rest[0]) if rest else 'None'}"
        case ast.Attribute(_, name), ast.Call(
            ast.Name("getattr"), [_, ast.Constant(asked), default]
        ) if name == asked:
            return f"when {_quoted(name)} is missing, it uses {_value(default)}"
        case _, ast.BoolOp(ast.Or(), [first, default]) if _same(first, old):
            return f"when {_case(old, False)}, it uses {_value(default)}"
        case _, ast.IfExp(test, yes, no) if _same(yes, old) or _same(no, old):
            kept = _same(yes, old)
            return f"when {_case(test, not kept)}, it uses {_value(no if kept else yes)}"
    return ""


def _of_operation(old: Any, new: Any, parent: ast.AST | None) -> str:
    match old, new:
        case _, ast.Call(function, [only], []) if _same(only, old):
            return f"it converts {_code(old)} with {_code(function)}"
        case ast.Call(function), ast.Call(same) if _same(function, same):
            olds, news = ([*map(ast.unparse, (*c.args, *c.keywords))] for c in (old, new))
            went = ", ".join(each for each in olds if each not in news)
            came = ", ".join(each for each in news if each not in olds)
            if bool(went) != bool(came):
                how = f"with {_quoted(came)}" if came else f"without {_quoted(went)}"
                return f"it calls {_code(function)} {how}"
        case ast.Constant(), ast.Constant() if isinstance(parent, ast.Subscript) and is_text(old):
            return f"it uses the key {_key(new)} in place of {_key(old)}"
        case ast.Constant(), ast.Constant():
            return f"it uses {_value(new)} in place of {_value(old)}"
        case ast.BinOp(), ast.expr():
            return f"it computes {_code(new)} in place of {_code(old)}"
    return ""


def _case(test: ast.expr, true: bool = True) -> str:
    """The case in which a test is true, or in which it is false."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _case(operand, not true)
        case ast.Compare(left, [ast.In() | ast.NotIn() as op], [right]):
            absent = isinstance(op, ast.NotIn) == true
            return f"{_key(left)} is {'missing from' if absent else 'in'} {_code(right)}"
        case ast.Compare(left, [ast.Is() | ast.Eq() | ast.IsNot() | ast.NotEq() as op], [right]):
            equal = isinstance(op, ast.Is | ast.Eq) == true
            return f"{_code(left)} is {'' if equal else 'not '}{_value(right)}"
        case ast.Name() | ast.Attribute() | ast.Subscript() if not true:
            return f"{_code(test)} is empty, zero or None"
    return f"{_code(test)} is {'true' if true else 'false'}"


def _action(block: list[ast.stmt]) -> str:
    match block[-1]:
        case ast.Return(value):
            return f"returns {_value(value)}" if value else "returns at once"
        case ast.Continue():
            return "skips that item"
        case ast.Break():
            return "ends the loop"
        case ast.Pass():
            return "carries on"
        case ast.Assign([target], value):
            return f"sets {_code(target)} to {_value(value)}"
    return f"runs {_code(block[-1])}"


def _same(one: ast.AST, other: ast.AST | None) -> bool:
    return other is not None and ast.dump(one) == ast.dump(other)


def _key(node: Any) -> str:
    return _quoted(node.value) if is_text(node) and isinstance(node.value, str) else _code(node)


def _value(node: ast.AST) -> str:
    plain = is_literal(node) and not is_text(node)
    return one_line(ast.unparse(node), _MAX_CODE) if plain else _code(node)


def _code(node: ast.AST) -> str:
    return _quoted(ast.unparse(node))


def _quoted(text: str) -> str:
    return f"`{one_line(text, _MAX_CODE)}`"
