"""Where a value comes from, and what the code shows about its type."""

import ast
from collections.abc import Iterator

from mendd.draft.replay.fault import Fault
from mendd.draft.replay.source import Source
from mendd.draft.replay.syntax import Function, is_literal, last_name, own_nodes

_STEPS = 5
_DISPLAYS: dict[type, str] = {
    **dict.fromkeys((ast.List, ast.ListComp), "list"),
    **dict.fromkeys((ast.Dict, ast.DictComp), "dict"),
    **dict.fromkeys((ast.Set, ast.SetComp), "set"),
    ast.Tuple: "tuple",
    ast.JoinedStr: "str",
    ast.Compare: "bool",
}
_MAKERS = {name: name for name in ("str", "bytes", "list", "dict", "set", "tuple", "bool")}
_MAKERS |= dict.fromkeys(("int", "float", "len", "round", "abs", "sum"), "number")


def definitions(source: Source, node: ast.AST) -> list[ast.expr]:
    """What is assigned to a variable, or to an attribute such as `self.x` within its class."""
    targets: list[ast.AST] = []
    if isinstance(node, ast.Name):
        targets = source.bindings(node.id, node)
    elif isinstance(node, ast.Attribute):
        owner = next((o for o in source.outward(node) if isinstance(o, ast.ClassDef)), None)
        same = (n for n in ast.walk(owner or source.scope(node)) if last_name(n) == node.attr)
        targets = [each for each in same if source.key(each) == source.key(node)]
    found = []
    for target in targets:
        parent = source.parent(target)
        if isinstance(parent, ast.withitem) and parent.optional_vars is target:
            found.append(parent.context_expr)
        elif isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            found += [parent.value] if parent.value and parent.value is not target else []
    return found


def origins(
    source: Source, node: ast.AST, caller: Fault | None, steps: int = _STEPS
) -> Iterator[tuple[Source, ast.AST]]:
    """The node, then what flows into it: assignments, callers' arguments, functions' results."""
    yield source, node
    if not steps:
        return
    for value in definitions(source, node)[:4]:
        yield from origins(source, value, caller, steps - 1)
    if isinstance(node, ast.Name):
        for binding in source.bindings(node.id, node):
            if isinstance(binding, ast.arg) and caller and len(caller.suspects) == 1:
                yield from _passed(source, binding, caller, steps - 1)
    elif isinstance(node, ast.Call) and (function := called(source, node)):
        results = [n.value for n in own_nodes(function) if isinstance(n, ast.Return) and n.value]
        for result in results[:4]:
            yield from origins(source, result, None, min(steps - 1, 1))


def _passed(
    source: Source, parameter: ast.arg, caller: Fault, steps: int
) -> Iterator[tuple[Source, ast.AST]]:
    call, function = caller.suspects[0], source.scope(parameter)
    if not isinstance(call, ast.Call) or not isinstance(function, Function):
        return
    if function.name not in (last_name(call.func), "__init__"):
        return
    if any(isinstance(a, ast.Starred) for a in call.args) or any(not k.arg for k in call.keywords):
        return
    signature = function.args
    positional = [*signature.posonlyargs, *signature.args]
    static = any(last_name(each) == "staticmethod" for each in function.decorator_list)
    bound = isinstance(source.parent(function), ast.ClassDef) and not static
    given = {p.arg: value for p, value in zip(positional[bound:], call.args, strict=False)}
    given |= {each.arg: each.value for each in call.keywords if each.arg}
    defaults: dict[ast.arg, ast.expr | None] = {}
    defaults.update(zip(reversed(positional), reversed(signature.defaults), strict=False))
    defaults.update(zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
    if parameter.arg in given:
        yield from origins(caller.source, given[parameter.arg], caller.caller, steps)
    elif default := defaults.get(parameter):
        yield from origins(source, default, None, steps)


def called(source: Source, call: ast.Call) -> Function | None:
    """The function in this file that a call runs, where that is plain."""
    found: list[ast.AST] = []
    if isinstance(call.func, ast.Name):
        found = source.bindings(call.func.id, call)
    elif isinstance(call.func, ast.Attribute) and last_name(call.func.value) == "self":
        owner = next((o for o in source.outward(call) if isinstance(o, ast.ClassDef)), None)
        found = source.bound[owner].get(call.func.attr, []) if owner else []
    return found[0] if len(found) == 1 and isinstance(found[0], Function) else None


def kind(source: Source, node: ast.AST, steps: int = 3) -> str:
    """`str`, `number`, `dict` and so on, where the code makes it evident. Otherwise empty."""
    if is_literal(node):
        value = getattr(getattr(node, "operand", node), "value", None)
        return _MAKERS.get(type(value).__name__, "")
    if isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("format", "join"):
            return kind(source, node.func.value, steps)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "encode":
            return "" if source.reference(node.func) else "bytes"
        return _MAKERS.get(source.reference(node.func).removeprefix("builtins."), "")
    if isinstance(node, ast.BinOp):
        left, right = kind(source, node.left, steps), kind(source, node.right, 0)
        if isinstance(node.op, ast.Add):
            return left or (right if right != "number" else "")
        return left or ("number" if isinstance(node.op, ast.FloorDiv | ast.Sub) else "")
    if isinstance(node, ast.Name | ast.Attribute) and steps:
        kinds = {kind(source, value, steps - 1) for value in definitions(source, node)}
        return kinds.pop() if len(kinds) == 1 else ""
    return _DISPLAYS.get(type(node), "")


def is_repeatable(source: Source, node: ast.AST) -> bool:
    """Whether evaluating a node twice is surely the same as once."""
    for each in ast.walk(node):
        if isinstance(each, ast.Await | ast.Yield | ast.YieldFrom | ast.NamedExpr):
            return False
        if isinstance(each, ast.Call):
            builtin = source.reference(each.func).removeprefix("builtins.")
            reads = isinstance(each.func, ast.Attribute) and hasattr(str, each.func.attr)
            if builtin not in ("len", "int", "float", "str", "abs") and not reads:
                return False
    return True
