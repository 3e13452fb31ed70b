"""Evidence against a value that a precedent made up, such as the 0.0 for an empty average."""

import ast
from collections.abc import Iterator

from mendd.heal.replay.fault import Fault
from mendd.heal.replay.flow import kind
from mendd.heal.replay.source import Source
from mendd.heal.replay.syntax import Function, is_head, is_none, is_text, own_nodes, parts


def doubt_default(
    lesson: tuple[Source, ast.AST], value: ast.AST, source: Source, node: ast.AST
) -> str:
    """A value other than nothing, zero or empty was chosen for the precedent's own data."""
    after, anchor = lesson
    if after.variables(value) or is_none(value):
        return ""
    text = ast.unparse(value)
    if _subject(anchor) and _subject(anchor) == _subject(node):
        return ""
    if isinstance(node, ast.Attribute) and not hasattr(getattr(value, "value", 0), node.attr):
        return f"the precedent chose {text} for .{_subject(anchor)}, and this is .{node.attr}"
    if (parts(value) and not (isinstance(value, ast.Call) and len(parts(value)) == 1)) or getattr(
        value, "value", None
    ):
        return f"the value {text} was chosen for the precedent's data, and may not suit this"
    parent = source.parent(node)
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult) and _subject(node):
        return f"a missing {_subject(node)} would make the whole product {text}"
    return ""


def _subject(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript) and is_text(node.slice):
        return ast.unparse(node.slice)
    return node.attr if isinstance(node, ast.Attribute) else ""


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
    if not is_none(value) and habits and all(map(is_none, habits)):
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
