"""Names that a draft uses without defining, takes away, or replaces with a dummy."""

import ast
import builtins
import re
import symtable
from collections.abc import Iterator
from pathlib import PurePath

from mendd.draft.checks.finding import Objection, propose, refuse
from mendd.draft.checks.python.change import Change
from mendd.draft.checks.python.constants import is_constant
from mendd.draft.checks.python.module import (
    FILENAME,
    Definition,
    Function,
    Import,
    Module,
    Step,
    binds,
    is_filler,
    is_output,
    last_name,
)

_GIVEN = {*vars(builtins), "__file__", "__path__", "__builtins__", "__annotations__", "__class__"}
_GIVEN |= {"exit", "quit", "__conditional_annotations__", "__classdict__"}


def objections(change: Change) -> Iterator[Objection]:
    before, after = change.before, change.after
    was_bound, is_bound = _top_level(before), _top_level(after)
    for name in sorted(undefined(after.text) - undefined(before.text)):
        if "*" not in after.imported or name in was_bound:
            yield refuse(f"it uses `{name}`, which is not defined")
        else:
            yield propose(f"it uses `{name}`, which only an `import *` could define")
    for _, name in sorted(_used_early(after) - _used_early(before)):
        yield refuse(f"it uses `{name}` before it is defined")
    for name in sorted((was_bound - is_bound) & _exported(change)):
        yield refuse(f"it removes `{name}`, which other code may use")
    for name in sorted(was_bound - is_bound - change.blamed):
        if not before.mentions[name]:  # it was there for another file, or for nothing
            yield propose(f"it removes `{name}`, which other code may use")
    if change.removed and not change.added:
        yield propose(f"it only deletes: {change.removed[0]}")
    if change.added and not change.removed and all(_is_idle(after, s) for s in change.added):
        yield propose(f"it only adds an import that nothing uses: {change.added[0]}")
    yield from _dummies(change)


def frees_reserved_word(before: str, after: Module) -> bool:
    """Whether the whole change is a new name for `async` or `await`, used only by its owner."""
    old, new = (re.split(r"(\w+)", text) for text in (before.removeprefix("\ufeff"), after.text))
    swaps = {(a, b) for a, b in zip(old, new, strict=False) if a != b}
    if len(old) != len(new) or len(swaps) != 1:
        return False
    ((word, name),) = swaps
    if word not in ("async", "await") or name in old or name in undefined(after.text):
        return False
    is_parameter = any(isinstance(node, ast.arg) and node.arg == name for node in after.nodes)

    def reaches_out(node: ast.AST) -> bool:
        match node:
            case ast.Constant(value=value):  # as in `options["async"]`
                return value in (word, name)
            case ast.Attribute(value=owner, attr=member):
                return member == name and last_name(owner) != "self"
            case ast.Call(func=callee, keywords=keywords):
                ours = is_parameter and not after.is_imported(callee)
                return not ours and any(each.arg == name for each in keywords)
        return isinstance(node, Import) and name in re.findall(r"\w+", ast.unparse(node))

    return not any(map(reaches_out, after.nodes))


def _is_idle(module: Module, step: Step) -> bool:
    return isinstance(step.node, Import) and not any(module.mentions[n] for n in binds(step.node))


def _top_level(module: Module) -> set[str]:
    return {name for step in module.steps if not step.scope for name in binds(step.node)}


def _exported(change: Change) -> set[str]:
    """What the module lists in `__all__`, and what it imports without using."""
    module = change.before
    names = set()
    for step in module.steps:
        if "__all__" in binds(step.node):
            names |= {str(node.value) for node in step.nodes if isinstance(node, ast.Constant)}
        elif isinstance(step.node, ast.ImportFrom) and PurePath(change.file).stem == "__init__":
            names |= {name for name in binds(step.node) if not module.mentions[name]}
    return names


def undefined(text: str) -> set[str]:
    """The global names that a Python file reads and never binds."""
    top = symtable.symtable(text, FILENAME, "exec")
    bound, read = set(_GIVEN), set()
    tables = [top]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if table is top or symbol.is_global():
                if symbol.is_assigned() or symbol.is_imported():
                    bound.add(symbol.get_name())
                elif symbol.is_referenced():
                    read.add(symbol.get_name())
    return read - bound


def _used_early(module: Module) -> set[tuple[str, str]]:
    """Names read before their scope first binds them, as in `html = html.escape(text)`."""
    read: set[tuple[str, str]] = set()
    bound: set[tuple[str, str]] = set()
    early = set()
    classes = {_inner(s) for s in module.steps if isinstance(s.node, ast.ClassDef)}
    for step in module.steps:
        if step.scope in classes or any(isinstance(n, ast.Lambda) for n in step.nodes):
            continue
        bound |= {(_inner(step), n.arg) for n in step.nodes if isinstance(n, ast.arg)}
        if isinstance(step.node, ast.Global | ast.Nonlocal):
            bound |= {(step.scope, name) for name in step.node.names}
        names = [node for node in step.nodes if isinstance(node, ast.Name)]
        assigned = {(step.scope, name) for name in binds(step.node)}
        stored = {(step.scope, n.id) for n in names if isinstance(n.ctx, ast.Store)}
        comprehends = any(isinstance(node, ast.comprehension) for node in step.nodes)
        bound |= stored if comprehends else stored - assigned
        if not any(isinstance(owner, ast.For | ast.While) for owner, _ in step.within):
            read |= {(step.scope, n.id) for n in names if isinstance(n.ctx, ast.Load)}
        early |= (assigned & read) - bound
        bound |= assigned
    return {(scope, name) for scope, name in early if scope or name not in _GIVEN}


def _inner(step: Step) -> str:
    return f"{step.scope}.{getattr(step.node, 'name', '')}".lstrip(".")


def _dummies(change: Change) -> Iterator[Objection]:
    """A function, a class or an import that is replaced or shadowed."""
    real = {
        name
        for step in change.before.steps
        if isinstance(step.node, Definition | Import)
        for name in binds(step.node)
    }
    for step in change.fresh:
        if isinstance(step.node, Import):
            continue
        names = set(binds(step.node))
        if isinstance(step.node, ast.Assign):
            names |= {last_name(target) for target in step.node.targets}
        for name in sorted(names & real):
            if _is_dummy(step.node):
                yield refuse(f"it removes work: `{name}` is replaced with a dummy")
            elif isinstance(step.node, Definition) or not step.scope:
                yield propose(f"it replaces `{name}` with something of its own")
        if isinstance(step.node, Definition) and _is_dummy(step.node):
            yield refuse(f"it removes work: `{step.node.name}` is a dummy")
        elif isinstance(step.node, ast.Assign) and _is_dummy_lambda(step.node.value):
            yield refuse(f"it removes work: {step} is a dummy")


def _is_dummy_lambda(node: ast.expr) -> bool:
    return isinstance(node, ast.Lambda) and is_constant(node)


def _is_dummy(node: ast.AST) -> bool:
    if isinstance(node, Function) or (isinstance(node, ast.ClassDef) and not node.bases):
        return all(is_filler(part) or is_output(part) or _is_dummy(part) for part in node.body)
    return isinstance(node, ast.Assign | ast.Return) and is_constant(node.value)
