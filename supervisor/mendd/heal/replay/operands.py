"""A change to a value that the failing operation is given, made there or where it comes from."""

import ast
from dataclasses import dataclass

from mendd.heal.replay.fault import Fault
from mendd.heal.replay.flow import definitions, kind, origins
from mendd.heal.replay.kinship import check_callee, check_owner
from mendd.heal.replay.literals import Literal
from mendd.heal.replay.patch import Unfit
from mendd.heal.replay.pattern import Match, Pattern
from mendd.heal.replay.reshape import Reshape
from mendd.heal.replay.source import Source
from mendd.heal.replay.syntax import form, is_literal, last_name, own_nodes, parts


@dataclass(frozen=True)
class Operand(Pattern):
    anchor: ast.AST
    role: str  # which part of the anchor, or "receiver" for the object of a method
    inner: Reshape | Literal
    upstream: bool  # the precedent changed the value where it was made

    @property
    def summary(self) -> str:
        return self.inner.summary

    def at(self, source: Source, node: ast.AST) -> Match | None:
        if form(node) != form(self.anchor) or self.upstream:
            return None
        if isinstance(node, ast.Call) and isinstance(self.anchor, ast.Call):
            ours = self.fault.source.reference(self.anchor.func) or last_name(self.anchor.func)
            if ours != (source.reference(node.func) or last_name(node.func)):
                return None
        value = operands(node).get(self.role)
        return self.inner.at(source, value) if value else None

    def at_crash(self, fault: Fault, node: ast.AST) -> list[Match]:
        if isinstance(self.inner, Literal) and type(node) is type(self.anchor):
            return self._at_literal(self.inner, fault, node)
        anywhere = self.upstream and self.role != "receiver" and self._is_awaited
        if form(node) != form(self.anchor) and not anywhere:
            return []
        value = operands(node).get(self.role)
        if value is None and isinstance(node, ast.Call) and len(parts(node)) == 2:
            value = [*parts(node).values()][1]
        if value is None or isinstance(self.inner, Literal):
            return []
        doubt = self._check_operation(fault, node)
        wraps = self.inner.change.carries(self.inner.old, self.inner.new)
        find = self._wrap if wraps else self._rewrite
        return [match.doubting(doubt) for match in find(self.inner, fault, value)]

    @property
    def _is_awaited(self) -> bool:
        return isinstance(self.inner, Reshape) and isinstance(self.inner.new, ast.Await)

    def _check_operation(self, fault: Fault, node: ast.AST) -> str:
        if isinstance(node, ast.Call) and isinstance(self.anchor, ast.Call):
            return check_callee(self.fault, self.anchor, fault, node)
        if isinstance(node, ast.Attribute):
            return check_owner(self.fault, fault)
        if form(node) != ("operator", "Add"):
            return ""
        # `a + b` may be meant as text or as a sum: only its other side tells.
        other = "left" if self.role == "right" else "right"
        ours = kind(self.fault.source, parts(self.anchor)[other])
        theirs = kind(fault.source, parts(node)[other])
        if ours and theirs and ours != theirs:
            raise Unfit(f"the precedent adds to {ours}, and this adds to {theirs}")
        return "nothing shows whether text or a sum is meant" if ours and not theirs else ""

    def _wrap(self, inner: Reshape, fault: Fault, value: ast.AST) -> list[Match]:
        source = fault.source
        made = definitions(source, value) if self.upstream else []
        if len(made) == 1 and not is_literal(made[0]) and isinstance(value, ast.Name):
            value = made[0]
        if is_literal(value) and not is_literal(inner.old):
            return []
        match = inner.at(source, value)
        return [match] if match else []

    def _rewrite(self, inner: Reshape, fault: Fault, value: ast.AST) -> list[Match]:
        found = [inner.at(*origin) for origin in origins(fault.source, value, fault.caller)]
        matches = [match for match in found if match]
        if len(matches) != 1:
            return matches[:1] if found[0] else []
        if not self.upstream and not found[0] and _is_shared(fault.source, value):
            return [matches[0].doubting("the value that is changed has other uses too")]
        return matches

    def _at_literal(self, inner: Literal, fault: Fault, node: ast.AST) -> list[Match]:
        found = {
            match.node: match
            for value in operands(node).values()
            for source, origin in origins(fault.source, value, fault.caller)
            if (match := inner.at(source, origin)) and inner.is_blamed(fault, match.node)
        }
        if len(found) > 1:
            raise Unfit("more than one string could be at fault")
        return [*found.values()]


def operands(node: ast.AST) -> dict[str, ast.AST]:
    found = parts(node)
    if isinstance(node, ast.Call):
        del found["func"]
        if isinstance(node.func, ast.Attribute):
            found["receiver"] = node.func.value
    return found


def _is_shared(source: Source, value: ast.AST) -> bool:
    names = (node for node in own_nodes(source.scope(value)) if isinstance(node, ast.Name))
    return sum(source.key(name) == source.key(value) for name in names) != 2
