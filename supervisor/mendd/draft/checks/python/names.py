"""Names that a draft uses without defining, takes away, or replaces with a dummy."""

import ast
import builtins
import symtable
from collections.abc import Iterator
from pathlib import PurePath

from mendd.draft.checks.finding import Finding, refuse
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


def objections(change: Change) -> Iterator[Finding]:
    before, after = change.before, change.after
    was_bound, is_bound = _top_level(before), _top_level(after)
    for name in sorted(undefined(after.text) - undefined(before.text)):
        if "*" not in after.imported or name in was_bound:
            yield refuse(f"it uses `{name}`, which is not defined")
    for _, name in sorted(_used_early(after) - _used_early(before)):
        yield refuse(f"it uses `{name}` before it is defined")
    for name in sorted((was_bound - is_bound) & _exported(change)):
        yield refuse(f"it removes `{name}`, which other code may use")
    yield from _dummies(change)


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


def _dummies(change: Change) -> Iterator[Finding]:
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
        if names & real and _is_dummy(step.node):
            yield refuse(f"it removes work: `{min(names & real)}` is replaced with a dummy")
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
