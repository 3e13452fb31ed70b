"""A key that is equal for the same change to the same fault, wherever in a service it is made."""

import ast
import hashlib
from typing import Any

from mendd.code.source import Source
from mendd.code.syntax import Definition, label, parts, within
from mendd.crash.kinds import kinds_of
from mendd.draft.nature.edits import Edit, changed_lines
from mendd.draft.nature.facts import Facts


def digest(facts: Facts) -> str:
    before, after = facts.change.before, facts.change.after
    if before and after and facts.change.edits:
        edits = sorted(repr(_spelt(facts, before, after, edit)) for edit in facts.change.edits)
    else:  # With no tree to tell a variable by, only the same lines are the same change.
        edits = [*map(repr, changed_lines(facts.before, facts.after))]
    fault = [kind.key for kind in kinds_of(facts.crash)[:1]], facts.crash.type, facts.fault.types
    return hashlib.sha256(ascii((fault, edits)).encode()).hexdigest()[:16]


def _spelt(facts: Facts, before: Source, after: Source, edit: Edit) -> object:
    """The operation that an edit changes or stands beside, and then the edit."""
    failing = facts.failing[:1]
    if isinstance(edit.old, ast.expr):
        is_wrapped = edit.new and before.key(edit.old) in map(after.key, within(edit.new))
        is_operand = is_wrapped or not isinstance(edit.old, ast.Call | ast.Subscript | ast.BinOp)
        setting = [_operation(before, edit.old) if is_operand else edit.old]
        where: object = before.statement(edit.old) in facts.failing
    elif isinstance(edit.old or edit.new, ast.alias):
        setting, where = [], edit.shape
    else:
        setting = [_value(statement) for statement in failing]
        source, node = (before, edit.old) if edit.old else (after, edit.new)
        where = [
            (node.lineno <= each.lineno, _home(source, node) == _home(before, each))
            for each in failing
        ]
    # A variable that the edit brings in from elsewhere is known only by its name.
    known = [node for each in (*setting, edit.old) if each for node in ast.walk(each)]
    bound = (
        [n for n in ast.walk(edit.new) if isinstance(getattr(n, "ctx", 0), ast.Store)]
        if edit.new
        else []
    )
    local = {node.id for node in (*known, *bound) if isinstance(node, ast.Name)}
    numbers: dict[str, int] = {}

    def spell(source: Source, node: Any) -> object:
        if node is None or (name := source.reference(node)):
            return node and name
        if isinstance(node, ast.Name) and node.id in local and not _is_fixed(source, node):
            return numbers.setdefault(node.id, len(numbers))
        inside = [(role, spell(source, part)) for role, part in parts(node).items()]
        children = ast.iter_child_nodes(node)
        blocks = [
            c for c in children if isinstance(c, ast.stmt | ast.excepthandler | ast.match_case)
        ]
        orelse = len(getattr(node, "orelse", ())) if blocks else 0
        return label(node), inside, [spell(source, each) for each in blocks], orelse

    around = [spell(before, each) for each in setting]
    role = [role for each in setting for role, part in parts(each).items() if part is edit.old]
    return where, around, role, spell(before, edit.old), spell(after, edit.new)


def _operation(source: Source, node: ast.AST) -> ast.AST:
    """The call, lookup or formula that a node is an operand of."""
    parent = source.parent(node)
    parent = source.parent(parent) if isinstance(parent, ast.keyword) else parent
    return parent if isinstance(parent, ast.expr) else node


def _value(statement: ast.stmt) -> ast.AST:
    """What a statement computes, without where the result goes."""
    computed = (part for role, part in parts(statement).items() if "target" not in role)
    return max(computed, key=lambda part: len([*within(part)]), default=statement)


def _home(source: Source, node: ast.AST) -> str:
    return getattr(source.scope(node), "name", "")


def _is_fixed(source: Source, node: ast.Name) -> bool:
    """Whether a name is a function, a class or a constant, and so more than a label."""
    defined = any(isinstance(b, Definition) for b in source.bindings(node.id, node))
    return defined or source.is_called(node) or node.id.isupper()
