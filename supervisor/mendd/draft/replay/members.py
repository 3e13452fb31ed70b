"""A member that is missing or refused: the others like it in the file, and renaming it."""

import ast
from collections.abc import Hashable
from itertools import islice

from mendd.draft.replay.fault import Fault
from mendd.draft.replay.flow import definitions, kind
from mendd.draft.replay.imports import root_of
from mendd.draft.replay.patch import Patch
from mendd.draft.replay.pattern import MATCH_LIMIT
from mendd.draft.replay.source import Source
from mendd.draft.replay.syntax import last_name


def rename_member(node: ast.AST, name: str, patch: Patch) -> None:
    patch.check_place(node)
    end = patch.source.end(node)
    patch.splice(end - len(last_name(node)), end, name)


def same_defaults(source: Source, failed: ast.AnnAssign) -> list[ast.AST]:
    """The defaults of other fields that are bound to be refused as this one was.

    Any other default, such as a lock, may be shared on purpose.
    """

    def marks(node: ast.AST | None) -> Hashable:
        if not isinstance(node, ast.ClassDef):
            return None
        return tuple(map(source.key, (*node.decorator_list, *node.bases))) or node

    def sort(value: ast.AST | None) -> Hashable:
        if not isinstance(value, ast.Call):
            return type(value).__name__
        made_by = source.bindings(last_name(value.func), value)
        module = source.reference(value.func).rpartition(".")[0].removeprefix("builtins")
        return marks(next(iter(made_by), None)) or module or source.key(value.func)

    fields = (node for node in source.nodes if isinstance(node, ast.AnnAssign))
    return [
        field.value
        for field in fields
        if field is not failed and field.value and sort(field.value) == sort(failed.value)
        if marks(source.parent(field)) == marks(source.parent(failed))
        if "ClassVar" not in source.text_of(field.annotation)
    ]


def same_receivers(fault: Fault, failed: ast.AST) -> list[ast.AST]:
    """The other uses of a missing member whose object is plainly of the same class."""
    source = fault.source
    if not isinstance(failed, ast.Attribute):
        return []

    def makers(node: ast.AST) -> set[Hashable]:
        values: list[ast.AST] = [*definitions(source, node)] or [node]
        return {source.key(v.func) if isinstance(v, ast.Call) else v for v in values}

    def region(node: ast.AST) -> ast.AST | None:
        root = root_of(node)
        if last_name(root) == "self":
            return next((o for o in source.outward(node) if isinstance(o, ast.ClassDef)), None)
        return source.home(last_name(root), root)

    def is_alike(other: ast.AST) -> bool:
        ours = failed.value
        if source.key(other) == source.key(ours) and region(other) is region(ours):
            return len(makers(other)) == 1
        made = makers(other)
        same_maker = made == makers(ours) and all(isinstance(each, str) for each in made)
        return same_maker or kind(source, other) == fault.owner

    named = (n for n in source.nodes if isinstance(n, ast.Attribute) and n.attr == failed.attr)
    return [
        each for each in islice(named, MATCH_LIMIT) if each is not failed and is_alike(each.value)
    ]
