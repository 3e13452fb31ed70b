"""Names that a draft uses without defining, takes away, or replaces with a dummy."""

import ast
from collections.abc import Iterator
from pathlib import PurePath

from mendd.code.source import Source
from mendd.code.stdlib import BUILTINS
from mendd.code.syntax import Definition, Function, Importing, Loop, is_output, name_of
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python.constants import is_constant
from mendd.draft.checks.python.difference import Difference
from mendd.draft.checks.python.statements import binds, is_filler


def objections(change: Difference) -> Iterator[Finding]:
    before, after = change.before, change.after
    lost = before.bound[before.tree].keys() - after.bound[after.tree].keys()
    for name in sorted(after.undefined - before.undefined):
        if "*" not in after.imported_names or name in lost:
            yield refuse(f"it uses `{name}`, which is not defined")
    changed = (*change.removed, *change.added, *change.moved)
    names = {
        name
        for statement in changed
        for name in (*map(name_of, statement.nodes), *binds(statement.node))
    }
    for _, name in sorted(_used_early(after, names) - _used_early(before, names)):
        yield refuse(f"it uses `{name}` before it is defined")
    for name in sorted(name for name in lost if _is_exported(before, name)):
        yield refuse(f"it removes `{name}`, which other code may use")
    yield from _dummies(change)


def _is_exported(source: Source, name: str) -> bool:
    """Whether a module lists it in `__all__`, or a package imports it without using it."""
    top = source.bound[source.tree]
    listed = (n for each in top.get("__all__", ()) for n in ast.walk(source.statement(each)))
    if any(isinstance(node, ast.Constant) and node.value == name for node in listed):
        return True
    imported = any(source.imports[each].name for each in top[name] if each in source.imports)
    return imported and PurePath(source.file).stem == "__init__" and not source.named[name]


def _used_early(source: Source, names: set[str]) -> set[tuple[str, str]]:
    """Which are read before their scope first binds them, as in `html = html.escape(text)`."""
    early = set()
    for read in (node for name in names for node in source.named[name]):
        if not isinstance(read, ast.Name) or not isinstance(read.ctx, ast.Load):
            continue
        scope, statement = source.scope(read), source.statement(read)
        counts = isinstance(scope, Function) or (scope is source.tree and read.id not in BUILTINS)
        if not counts or not (bindings := source.bound[scope].get(read.id)):
            continue
        first = source.statement(bindings[0])
        own = first is statement and read.id in binds(first) and first is not scope
        if own or source.start(first) > source.start(read):
            shared = any(source.scope(each) is not scope for each in bindings)
            if not shared and not any(isinstance(outer, Loop) for outer in source.outward(read)):
                early.add((getattr(scope, "name", ""), read.id))
    return early


def _dummies(change: Difference) -> Iterator[Finding]:
    """A function, a class or an import that is replaced or shadowed."""
    real = {
        name
        for statement in change.olds
        if isinstance(statement.node, Definition | Importing)
        for name in binds(statement.node)
    }
    for statement in change.fresh:
        if isinstance(statement.node, Importing):
            continue
        names = binds(statement.node)
        if isinstance(statement.node, ast.Assign):
            names |= {name_of(target) for target in statement.node.targets}
        if names & real and _is_dummy(statement.node):
            yield refuse(f"it removes work: `{min(names & real)}` is replaced with a dummy")
        if isinstance(statement.node, Definition) and _is_dummy(statement.node):
            yield refuse(f"it removes work: `{statement.node.name}` is a dummy")
        elif isinstance(statement.node, ast.Assign) and _is_dummy_lambda(statement.node.value):
            yield refuse(f"it removes work: {statement} is a dummy")


def _is_dummy_lambda(node: ast.expr) -> bool:
    return isinstance(node, ast.Lambda) and is_constant(node)


def _is_dummy(node: ast.AST) -> bool:
    if isinstance(node, Function) or (isinstance(node, ast.ClassDef) and not node.bases):
        return all(is_filler(part) or is_output(part) or _is_dummy(part) for part in node.body)
    return isinstance(node, ast.Assign | ast.Return) and is_constant(node.value)
