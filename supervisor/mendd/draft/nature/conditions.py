"""The conditions under which a precedent may be equivalent. An unknown one never holds."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mendd.code.source import Source
from mendd.code.syntax import Function, last_name
from mendd.draft.nature.facts import Facts
from mendd.store.precedent import Precedent

_REMOVALS = ("pop", "remove", "discard")
_TypeOf = Callable[[ast.AST], str]


def holds(precedent: Precedent, facts: Facts, shapes: Mapping[str, str]) -> bool:
    if not precedent.condition:
        return True
    check, source = CONDITIONS.get(precedent.condition), facts.change.before
    type_of = partial(_recorded_type, facts, shapes)
    return bool(check and source and all(check(source, e.old, type_of) for e in facts.change.edits))


def contradiction(facts: Facts, shapes: Mapping[str, str]) -> str:
    """How the recorded values show that a change is more than a renaming, if they do."""
    source, owner = facts.change.before, facts.fault.owner.rpartition(".")[2]
    type_of = partial(_recorded_type, facts, shapes)
    for edit in facts.change.edits if source and shapes else ():
        if edit.now == "builtins.str" and source and _is_given_bytes(source, edit.old, type_of):
            return "it gives bytes to `str`, which would turn them into \"b'…'\""
        of_object = facts.fault.owner_kind == "instance" and facts.is_gone(edit.was)
        found = type_of(edit.old.value) if of_object and isinstance(edit.old, ast.Attribute) else ""
        if found not in ("", owner):
            return f"it also renames `{edit.old.attr}` on a {found}, which is no {owner}"
    return ""


def _recorded_type(facts: Facts, shapes: Mapping[str, str], node: ast.AST) -> str:
    """Empty but for a variable of the function that crashed."""
    source = facts.change.before
    if not (source and facts.failing and isinstance(node, ast.Name)):
        return ""
    same_frame = source.scope(node) is source.scope(facts.failing[0])
    return re.split(r"\W", shapes.get(node.id, ""))[0] if same_frame else ""


def _is_given_bytes(source: Source, function: Any, type_of: _TypeOf) -> bool:
    """Whether the function is called with one argument, which was recorded as bytes."""
    match source.parent(function):
        case ast.Call(callee, [argument], []) if callee is function:
            return type_of(argument) in ("bytes", "bytearray")
    return False


def _loop_only_deletes(source: Source, looped: Any, _: _TypeOf) -> bool:
    """Whether the loop does nothing to what it goes over but read or delete the current entry."""
    loop = source.parent(looped)
    if not isinstance(loop, ast.For) or loop.iter is not looped:
        return False
    container, view = looped, ""
    match looped:
        case ast.Call(ast.Attribute(owner, "items" | "keys" as name), [], []):
            container, view = owner, name
    entry = next(iter(getattr(loop.target, "elts", ())), None) if view == "items" else loop.target
    if not isinstance(container, ast.Name | ast.Attribute) or not isinstance(entry, ast.Name):
        return False
    body = [node for statement in loop.body for node in ast.walk(statement)]
    if any(_lets_other_code_in(source, node, container, entry.id) for node in body):
        return False
    mentions = [node for node in body if last_name(node) == last_name(container)]
    uses = {_use(source, node, entry.id) for node in mentions}
    return "deletes" in uses and "" not in uses


def _lets_other_code_in(source: Source, node: ast.AST, container: ast.AST, entry: str) -> bool:
    """Whether the container or the loop's variable could be changed from here, out of sight."""
    if isinstance(node, ast.Name):
        return node.id == entry and isinstance(node.ctx, ast.Store)
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Await | ast.Yield | ast.YieldFrom)
    if isinstance(node.func, ast.Attribute) and source.key(node.func.value) == source.key(
        container
    ):
        return False
    name = last_name(node.func)
    own = any(each.name == name for each in source.all(Function))
    holders = source.variables(container) & source.variables(node.func)
    return own or bool(holders) or source.is_variable(node.func)


def _use(source: Source, node: ast.AST, entry: str) -> str:
    parent = source.parent(node)
    if isinstance(parent, ast.Subscript) and getattr(parent.slice, "id", "") == entry:
        return {ast.Del: "deletes", ast.Load: "reads"}.get(type(parent.ctx), "")
    call = source.parent(parent) if isinstance(parent, ast.Attribute) else None
    if isinstance(call, ast.Call) and last_name(call.func) in _REMOVALS and call.args:
        return "deletes" if getattr(call.args[0], "id", "") == entry else ""
    return ""


CONDITIONS: dict[str, Callable[[Source, Any, _TypeOf], bool]] = {
    "loop-only-deletes": _loop_only_deletes,
    "argument-is-bytes": _is_given_bytes,
}
