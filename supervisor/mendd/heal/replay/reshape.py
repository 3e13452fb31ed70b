"""An expression or a statement that was written another way."""

import ast
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mendd.heal.replay.calls import CallChange
from mendd.heal.replay.compare import Comparison
from mendd.heal.replay.fault import Fault
from mendd.heal.replay.flow import definitions, kind
from mendd.heal.replay.imports import root_of
from mendd.heal.replay.kinship import check_callee, check_owner, same_callee
from mendd.heal.replay.patch import Patch, Unfit
from mendd.heal.replay.pattern import Match, Pattern, find
from mendd.heal.replay.source import Source
from mendd.heal.replay.surround import Surround, bind_targets, check_reached
from mendd.heal.replay.syntax import brief, is_head, label, last_name, parts, within
from mendd.heal.replay.template import Binder, Writer, keys_in
from mendd.heal.replay.values import doubt_default


@dataclass(frozen=True)
class Reshape(Pattern):
    change: Comparison
    anchor: ast.AST | None  # what failed, if that is within `old`
    old: ast.AST
    new: ast.AST
    around: Surround | None = None
    removed: bool = False  # the anchor is a name that no longer exists
    any_callee: bool = False

    @property
    def summary(self) -> str:
        return f"`{brief(self.old)}` became `{brief(self.new)}`"

    @property
    def certain(self) -> bool:
        if isinstance(self.anchor, ast.Call):
            return self._is_about_signature and bool(self.change.before.reference(self.anchor.func))
        return self.removed

    @property
    def _is_about_signature(self) -> bool:
        return bool(self.fault.keyword or self.fault.said(r"(missing \d+ required)"))

    @property
    def _is_member(self) -> bool:
        return isinstance(self.anchor, ast.Attribute) and not self.removed

    @cached_property
    def _call(self) -> CallChange | None:
        old, new = self.old, self.new
        if isinstance(old, ast.Call) and isinstance(new, ast.Call):
            return None if self.change.carries(old, new) else CallChange(self.change, old, new)
        return None

    def at(self, source: Source, node: ast.AST) -> Match | None:
        if self.anchor and type(node) is not type(self.old) and self.old is not self.anchor:
            return None
        if self._call and not self._call.new_callee and not self.any_callee:
            before, old = self.change.before, self._call.old
            if not isinstance(node, ast.Call) or not same_callee(before, old, source, node):
                return None
        return self._match(source, node)

    def _match(self, source: Source, node: ast.AST) -> Match | None:
        before, after = self.change.before, self.change.after
        if not isinstance(node, ast.stmt if isinstance(self.old, ast.stmt) else ast.expr):
            return None
        binder = Binder(before, source, self.anchor or before.tree, self._carried, self._is_member)
        doubt: str | None = None
        if self._call:
            doubt = self._call.match(binder, node) if isinstance(node, ast.Call) else None
        elif type(getattr(node, "ctx", None)) in (ast.Store, ast.Del) and not self._renames:
            return None
        elif binder.match(self.old, node):
            doubt = ""
        if doubt is None:
            return None
        if isinstance(self.old, ast.expr) and self._unwraps:
            ours, theirs = _role(before, self.old), _role(source, node)
            doubt = doubt or ("" if ours == theirs else "the result is used in another way here")
        if isinstance(self.anchor, ast.Subscript) and isinstance(self.new, ast.Call):
            for value in self.new.args[1:]:
                doubt = doubt or doubt_default((after, self.anchor), value, source, node)
        return Match(source, node, partial(self._write, binder, node), doubt)

    @cached_property
    def _carried(self) -> Counter[Hashable]:
        return keys_in(self.change.after, [self.new, *(self.around.added if self.around else ())])

    @property
    def _unwraps(self) -> bool:
        """Whether the fix kept only a part, as when `for x in a.all()` became `for x in a`."""
        return any(self.change.same(part, self.new) for part in within(self.old))

    @property
    def _renames(self) -> bool:
        old, new = self.old, self.new
        if isinstance(old, ast.Attribute) and isinstance(new, ast.Attribute):
            return self.change.same(old.value, new.value)
        return False

    def _write(self, binder: Binder, node: ast.AST, patch: Patch) -> None:
        source, statement = patch.source, patch.source.statement(node)
        bound = dict(binder.bound)
        if self.around:
            check_reached(source, node)
            bind_targets(self.around, bound, statement)
        if not self.change.carries(self.old, self.new):
            bound.pop(self.change.before.key(self.old), None)
        writer = Writer(patch, self.change.after, bound, node)
        writer.declare(self.around.added if self.around else [])
        if self._call and isinstance(node, ast.Call):
            self._call.write(writer, node)
        elif self._renames:
            end = source.end(node)
            patch.text(node)  # refuses what Python misplaces
            patch.splice(end - len(last_name(node)), end, last_name(self.new))
        elif getattr(self.old, "body", None) and isinstance(self.old, ast.stmt):
            self._write_header(writer, node)
        else:
            lines = writer.lines([self.new])
            glue = f"\n{patch.indent(statement)}" if lines[1:] else ""
            patch.replace(node, glue.join(lines), writer.shape(self.new))
        if self.around:
            self.around.write(writer, statement, statement)

    def _write_header(self, writer: Writer, node: ast.AST) -> None:
        olds, news = parts(self.old), parts(self.new)
        if label(self.old) != label(self.new) or olds.keys() != news.keys():
            raise Unfit("the precedent rebuilt the whole block")
        for role, part in parts(node).items():
            if not self.change.same(olds[role], news[role]):
                if not isinstance(part, ast.expr):
                    raise Unfit("the precedent rebuilt the whole block")
                writer.patch.replace(part, writer.write(news[role]), writer.shape(news[role]))

    def root_for(self, source: Source, node: ast.AST) -> ast.AST | None:
        """What stands to `node` as the old code stands to the anchor."""
        outward = zip(self.change.before.outward(self.anchor or self.old), source.outward(node))
        return next((theirs for ours, theirs in outward if ours is self.old), None)

    def at_crash(self, fault: Fault, node: ast.AST) -> list[Match]:
        source, root = fault.source, self.root_for(fault.source, node)
        if root is None:
            return []
        if isinstance(self.anchor, ast.Call) and self._call and not self._call.new_callee:
            return self._at_call(fault, root)
        match = self.at(source, root)
        if match is None or not self._is_member:
            others = find(self, source) if match and self.certain else []
            return [match, *others] if match else []
        if last_name(node) != last_name(self.anchor or node):
            return []
        doubt = check_owner(self.fault, fault, last_name(self.new) if self._renames else "")
        alike = [self.root_for(source, each) for each in _same_receivers(fault, node)]
        return [match.doubting(doubt), *find(self, source, filter(None, alike))]

    def _at_call(self, fault: Fault, call: ast.AST) -> list[Match]:
        source, change = fault.source, self._call
        if not isinstance(call, ast.Call) or not change or not (match := self._match(source, call)):
            return []
        if fault.keyword and fault.keyword not in change.dropped:
            raise Unfit(f"the precedent says nothing about the keyword {fault.keyword}")
        match = match.doubting(check_callee(self.fault, change.old, fault, call))
        if not self._is_about_signature or not source.reference(call.func):
            return [match]
        calls = (node for node in source.nodes if isinstance(node, ast.Call))
        twins = (c for c in calls if source.reference(c.func) == source.reference(call.func))
        return [match, *find(replace(self, any_callee=True), source, twins)]


def _role(source: Source, node: ast.AST) -> str:
    parent = source.parent(node)
    if parent is None or is_head(node, parent):
        return "head"
    return next((role for role, part in parts(parent).items() if part is node), "")


def _same_receivers(fault: Fault, failed: ast.AST) -> list[ast.AST]:
    """The other uses of a missing member whose object is plainly of the same class."""
    source = fault.source
    if not isinstance(failed, ast.Attribute):
        return []

    def makers(node: ast.AST) -> set[Hashable]:
        values = definitions(source, node) or [node]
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
    return [each for each in named if each is not failed and is_alike(each.value)]
