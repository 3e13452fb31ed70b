"""Evidence against a value that a precedent made up, such as the 0.0 for an empty average."""

import ast
import builtins
import re
from collections.abc import Iterator

from mendd.draft.replay.fault import Fault
from mendd.draft.replay.flow import kind
from mendd.draft.replay.moves import is_typo
from mendd.draft.replay.patch import Unfit
from mendd.draft.replay.source import Source
from mendd.draft.replay.syntax import (
    Function,
    is_head,
    is_none,
    is_text,
    last_name,
    own_nodes,
    parts,
)

_DOMAIN = re.compile(r"math domain error|expected a (?:\w+ input|number)")


def doubt_default(
    lesson: tuple[Source, ast.AST], value: ast.AST, source: Source, node: ast.AST
) -> str:
    """A value other than nothing, zero or empty was chosen for the precedent's own data."""
    after, anchor = lesson
    if after.variables(value):
        return ""
    if twin := _likely_meant(source, node):
        return f"{_subject(node)} may be a slip for {twin!r}, which a default would hide"
    if is_none(value):
        return ""
    text, made = ast.unparse(value), getattr(builtins, kind(after, value), float)
    parent = source.parent(node)
    if isinstance(parent, ast.Attribute) and kind(after, value) and not hasattr(made, parent.attr):
        raise Unfit(f"the precedent's {text} has no .{parent.attr}")
    if kind(after, value) == "number" and (use := _unfit_for_number(source, node)):
        raise Unfit(f"the precedent's {text} cannot be {use}")
    if _subject(anchor) and _subject(anchor) == _subject(node):
        return ""
    if isinstance(anchor, ast.Attribute) and not hasattr(made, _subject(node)):
        return f"the precedent chose {text} for .{anchor.attr}, and this is .{_subject(node)}"
    if not _is_neutral(value):
        return f"the value {text} was chosen for the precedent's data, and may not suit this"
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult) and _subject(node):
        return f"a missing {_subject(node)} would make the whole product {text}"
    return ""


def _unfit_for_number(source: Source, node: ast.AST) -> str:
    parent = source.parent(node)
    if isinstance(parent, ast.Subscript | ast.Call) and is_head(node, parent):
        return "looked into or called"
    if getattr(parent, "iter", None) is node:
        return "looped over"
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add):
        return "added to text" if kind(source, parent) == "str" else ""
    return ""


def _is_neutral(value: ast.AST) -> bool:
    if isinstance(value, ast.Call):
        return not value.args and not value.keywords
    return not parts(value) and not getattr(value, "value", None)


def _likely_meant(source: Source, node: ast.AST) -> str:
    """A string elsewhere in the file that a key, used only here, is nearly the same as."""
    key = getattr(node.slice, "value", None) if isinstance(node, ast.Subscript) else None
    if not isinstance(key, str):
        return ""
    texts = [n.value for n in source.nodes if isinstance(n, ast.Constant)]
    others = {text for text in texts if isinstance(text, str) and text.strip() != key}
    alike = sorted(text for text in others if len(text) < 80 and is_typo(key, text))
    return alike[0] if alike and texts.count(key) == 1 else ""


def _subject(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript) and is_text(node.slice):
        return ast.unparse(node.slice)
    return node.attr if isinstance(node, ast.Attribute) else ""


def doubt_formula(new: ast.AST, fault: Fault, node: ast.AST) -> str:
    """Some values fail and others do not. `b / a` for `a / b` changes the answer for them all."""
    by_value = fault.type in ("ZeroDivisionError", "IndexError") or _DOMAIN.match(fault.message)
    if not by_value or any(_chooses(part) for part in ast.walk(new)):
        return ""
    index = getattr(node, "slice", None)
    if index and isinstance(index, ast.Call) and last_name(index.func) == "len":
        return ""  # one past the end, whatever the values
    return "the fix also changes the result for values that did not fail"


def _chooses(node: ast.AST) -> bool:
    limits = isinstance(node, ast.Call) and last_name(node.func) in ("max", "min", "next")
    return limits or isinstance(node, ast.BoolOp | ast.IfExp | ast.Slice)


def doubt_term(value: ast.AST, source: Source, node: ast.AST) -> str:
    """A stand-in for a whole result may be wrong as one term of it: `1 - 0` is not 0."""
    parent = source.parent(node)
    adds = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub)
    if parent and adds and kind(source, parent) != "str":
        return f"{ast.unparse(value)} stands for one term here, not for the whole result"
    return ""


def doubt_result(after: Source, value: ast.AST | None, fault: Fault, node: ast.AST) -> str:
    """Signs that the function around `node` is expected to give something else for no data."""
    source, function = fault.source, fault.source.function(node)
    if function is None:
        return ""
    text = ast.unparse(value) if value else "None"
    declared = ast.unparse(function.returns) if function.returns else ""
    optional = "None" in declared or "Optional" in declared
    if declared and declared != "Any" and optional != is_none(value):
        return f"the fix gives {text}, but {function.name}() is declared to return {declared}"
    habits = [*_empty_results(source, function)]
    usual = value and any(kind(source, each) == kind(after, value) != "" for each in habits)
    if not is_none(value) and not usual and any(map(is_none, habits)):
        return f"the fix gives {text} for no data, where the code around it gives None"
    if is_none(value) and len(habits) > 1 and all(kind(source, h) == "number" for h in habits):
        return "the fix gives None for no data, where the code around it gives a number"
    if fault.caller and len(fault.caller.suspects) == 1:
        expects = _expectation(fault.caller.source, fault.caller.suspects[0])
        if expects == ("a value" if is_none(value) else "None"):
            return f"the fix gives {text}, but the caller of {function.name}() expects {expects}"
    return ""


def _empty_results(source: Source, function: Function) -> Iterator[ast.AST]:
    """What the functions beside this one return when their argument is empty."""
    for other in source.block(function):
        if not isinstance(other, Function):
            continue
        parameters = {each.arg for each in other.args.args}
        for node in own_nodes(other):
            if not isinstance(node, ast.If):
                continue
            negated = isinstance(node.test, ast.UnaryOp)
            tested = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
            last = (node.body if negated else node.orelse)[-1:]
            if getattr(tested, "id", "") in parameters and last:
                yield from (e.value for e in last if isinstance(e, ast.Return) and e.value)


def _expectation(source: Source, call: ast.AST) -> str:
    """Whether a caller is ready for None, or computes with the result unchecked."""
    reads = [call]
    parent = source.parent(call)
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name):
        key = source.key(parent.targets[0])
        names = (n for n in own_nodes(source.scope(call)) if isinstance(n, ast.Name))
        reads = [name for name in names if source.key(name) == key]
    users = [(read, source.parent(read)) for read in reads]
    if any(isinstance(user, ast.Compare) and is_none(user.comparators[0]) for _, user in users):
        return "None"
    if any(isinstance(user, ast.If | ast.IfExp | ast.BoolOp | ast.UnaryOp) for _, user in users):
        return ""
    for read, user in users:
        computes = isinstance(user, ast.BinOp) and not isinstance(user.op, ast.Mod)
        if computes or is_head(read, user) or getattr(user, "format_spec", None):
            return "a value"
    return ""
