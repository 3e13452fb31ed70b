"""Naming imported things in the file's own style, and keeping its imports in step."""

import ast
import builtins

from mendd.draft.replay.patch import Patch, Unfit
from mendd.draft.replay.pattern import is_fallback
from mendd.draft.replay.source import Import, Source
from mendd.draft.replay.syntax import is_docstring, under


def root_of(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node


def aliases_behind(source: Source, node: ast.AST) -> list[ast.AST]:
    root = root_of(node)
    bindings = source.bindings(root.id, root) if isinstance(root, ast.Name) else []
    return [each for each in bindings if each in source.imports]


def import_behind(source: Source, node: ast.AST) -> Import | None:
    """The import that makes a reference work. None for a builtin."""
    name = source.reference(node)
    found = [source.imports[alias] for alias in aliases_behind(source, node)]
    fitting = [each for each in found if under(name, each.loads)]
    return max(fitting, key=lambda each: len(each.loads)) if fitting else next(iter(found), None)


def spell(patch: Patch, name: str, how: Import | None, at: ast.AST) -> str:
    """How to write a dotted name at a node. `how` is the import to add, if one is needed."""
    source = patch.source
    if how is None:
        plain = name.removeprefix("builtins.")
        if not source.bindings(plain.partition(".")[0], at):
            return plain
        how = Import("builtins")
    usable = [each for each in _in_force(source, at) if _reaches(each, name, how)]
    usable = [each for each in usable if not any(under(each.loads, b) for b in patch.broken)]
    chosen = max(usable, key=lambda each: len(each.meaning)) if usable else _add(patch, how, at)
    return chosen.local + name.removeprefix(chosen.meaning)


def _in_force(source: Source, at: ast.AST) -> list[Import]:
    """The imports that have surely run when a node does, and that nothing shadows."""
    found = []
    for alias, each in source.imports.items():
        bindings = source.bindings(each.local, at)
        if alias not in bindings or not _all_mean(source, bindings, each.meaning):
            continue
        statement = source.statement(alias)
        deferred = source.function(at) not in (None, source.function(alias))
        runs = alias in aliases_behind(source, at) or any(
            source.holds(sibling, at) for sibling in source.block(statement)
        )
        if runs and (deferred or source.start(statement) < source.start(at)):
            found.append(each)
    return found


def _all_mean(source: Source, bindings: list[ast.AST], meaning: str) -> bool:
    return all(b in source.imports and source.imports[b].meaning == meaning for b in bindings)


def _reaches(have: Import, name: str, how: Import) -> bool:
    # `from a import b` may load a submodule, which `import a` alone would not.
    needed = how.module if how.name and name == how.loads else how.loads
    return under(name, have.meaning) and under(have.loads, needed)


def _add(patch: Patch, how: Import, at: ast.AST) -> Import:
    source = patch.source
    choices = [how, Import(how.module)] if how.name and not how.module.startswith(".") else [how]
    choices.append(Import(how.module, how.name, how.loads.strip(".").replace(".", "_") + "_"))
    for choice in choices:
        free = _all_mean(source, source.bindings(choice.local, at), choice.meaning)
        if free and not hasattr(builtins, choice.local):
            _insert(patch, choice, at)
            return choice
    raise Unfit(f"the name {how.local} already means something else here")


def _insert(patch: Patch, new: Import, at: ast.AST) -> None:
    """Beside the import that the old code used, where that is safe. Otherwise at the top."""
    source = patch.source
    old = [alias for node in ast.walk(at) for alias in aliases_behind(source, node)]
    beside = source.statement(old[0]) if len(set(old)) == 1 else None
    if beside and source.scope(beside) is not source.tree and source.bindings(new.local, at):
        beside = None  # a local import would hide the outer one from the lines above it
    if beside and source.margin(beside).strip():
        beside = None
    place = source.parent(beside) if beside else source.tree
    if place is None or {(new, place), (new, source.tree)} & patch.added:
        return
    patch.added.add((new, place))
    if beside:
        patch.insert_after(beside, [str(new)])
        return
    body = source.tree.body
    head = int(is_docstring(body[0]))
    while isinstance(body[head], ast.Import | ast.ImportFrom):
        head += 1
    if head:
        patch.insert_after(body[head - 1], ([""] * is_docstring(body[head - 1])) + [str(new)])
    else:
        patch.insert_before(body[0], [str(new), ""])


def uses(source: Source, alias: ast.AST) -> list[ast.AST]:
    """The names that read what an import binds."""
    local = source.imports[alias].local
    names = (n for n in source.nodes if isinstance(n, ast.Name) and n.id == local)
    return [name for name in names if alias in source.bindings(local, name)]


def drop_orphans(before: Source, after: Source, broken: set[str]) -> str:
    """The text of `after` without the imports that the change left unused or that cannot work."""
    was_used, is_used = _used(before), _used(after)
    quoted = {n.value for n in after.nodes if isinstance(n, ast.Constant)}  # as in `__all__`
    gone = set()
    for alias, each in after.imports.items():
        needed = (each, after.start(alias)) in is_used
        fails = any(under(each.loads, name) for name in broken)
        if fails and not (needed and is_fallback(after, alias)):
            if needed or each.local in quoted:
                raise Unfit(f"{each.local} is also used in a way that the precedent does not show")
            gone.add(alias)
        elif not needed and any(each == old for old, _ in was_used):
            exported = each.name and after.file.endswith("__init__.py")
            if not exported and each.local not in quoted:
                gone.add(alias)
    patch = Patch(after)
    for statement in {after.statement(alias) for alias in gone}:
        remove_aliases(patch, statement, gone)
    return patch.result()


def _used(source: Source) -> set[tuple[Import, int]]:
    """Each import that is read, with its place. `a.b.c` reads `import a.b`, not `import a`."""
    found = set()
    for node in source.nodes:
        if isinstance(node, ast.Name) and node.id in source.imported_names:
            aliases = aliases_behind(source, node)
            parent = source.parent(node)
            path = f"{node.id}.{parent.attr}" if isinstance(parent, ast.Attribute) else "."
            deeper = [a for a in aliases if under(source.imports[a].module, path)]
            found |= {(source.imports[a], source.start(a)) for a in deeper or aliases}
    return found


def remove_aliases(patch: Patch, statement: ast.stmt, gone: set[ast.AST]) -> None:
    source = patch.source
    aliases = list(ast.iter_child_nodes(statement))
    rest = patch.code(source.end(statement), patch.line_end(statement))
    if not gone.issuperset(aliases):
        patch.remove_items(aliases, gone, source.end(statement))
    elif len(source.block(statement)) == 1 or (source.margin(statement) + rest).strip():
        patch.replace(statement, "pass")
    else:
        patch.remove_lines(statement)
