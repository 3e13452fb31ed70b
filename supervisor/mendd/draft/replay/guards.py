"""A check that was added around code that stayed as it was."""

import ast
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

from mendd.draft.replay import exits
from mendd.draft.replay.compare import Comparison
from mendd.draft.replay.fault import Fault, may_fail
from mendd.draft.replay.flow import kind
from mendd.draft.replay.kinship import check_callee, check_owner, check_use, same_callee
from mendd.draft.replay.patch import Patch, Unfit
from mendd.draft.replay.pattern import Match, Pattern
from mendd.draft.replay.source import Source
from mendd.draft.replay.subjects import Subjects, bind_subjects
from mendd.draft.replay.surround import Surround, bind_targets, check_reached
from mendd.draft.replay.syntax import Exit, brief, form, is_head, is_none, last_name, within
from mendd.draft.replay.values import doubt_default, doubt_result, doubt_term


@dataclass(frozen=True)
class Guard(Pattern):
    change: Comparison
    anchor: ast.AST

    def at(self, source: Source, node: ast.AST) -> Match | None:
        anchor, error = self.anchor, self.fault.type
        if form(node) != form(anchor):
            return None
        if isinstance(node, ast.Call) and isinstance(anchor, ast.Call):
            if not same_callee(self.change.before, anchor, source, node):
                return None
        elif isinstance(node, ast.BinOp | ast.Subscript) and not may_fail(error, "", node):
            return None
        return self._match(Fault(type=error, message="", source=source, suspects=(node,)), node)

    def at_crash(self, fault: Fault, node: ast.AST) -> list[Match]:
        if form(node) != form(self.anchor):
            return []
        check_use(self.fault, self.anchor, fault, node)
        doubt = ""
        if isinstance(node, ast.Call) and isinstance(self.anchor, ast.Call):
            doubt = check_callee(self.fault, self.anchor, fault, node)
        elif isinstance(node, ast.Attribute):
            doubt = check_owner(self.fault, fault)
            if fault.owner != "NoneType" and node.attr != last_name(self.anchor):
                return []
        if fault.depth:
            doubt = "the check is in a caller, and may not be about the value that was at fault"
        return [self._match(fault, node).doubting(doubt)]

    @abstractmethod
    def _match(self, fault: Fault, node: ast.AST) -> Match: ...

    def _doubt_value(self, value: ast.AST | None, fault: Fault, node: ast.AST, kept: bool) -> str:
        """`kept` says that the value becomes the result of the function."""
        after = self.change.after
        doubt = doubt_default((after, self.anchor), value, fault.source, node) if value else ""
        return doubt or (doubt_result(after, value, fault, node) if kept else "")


@dataclass(frozen=True)
class InlineGuard(Guard):
    """As in `a / b if b else 0`, or `user and user.active`."""

    old: ast.AST
    new: ast.IfExp | ast.BoolOp

    @property
    def summary(self) -> str:
        return f"`{brief(self.old)}` became `{brief(self.new)}`"

    def _match(self, fault: Fault, node: ast.AST) -> Match:
        source, new = fault.source, self.new
        added = [p for p in ast.iter_child_nodes(new) if not self.change.carries(self.old, p)]
        added = [part for part in added if isinstance(part, ast.expr)]
        subjects = bind_subjects(self.change, self.anchor, added, source, node)
        value = next((p for p in added if isinstance(new, ast.IfExp) and p is not new.test), None)
        extent = _extent(source, node, wide=self.old is not self.anchor, is_test=value is None)
        if value is None or is_none(value):
            extent = _chain(source, extent)
        if value is None and not _is_test(source, extent):
            raise Unfit("the precedent's check suits a condition, and this is a value")
        _check_inline(extent)

        def write(patch: Patch) -> None:
            subjects.bound[self.change.before.key(self.old)] = extent
            patch.replace(extent, subjects.writer(patch, node).write(new), new)

        match = Match(source, node, write)
        if value is None:
            return match
        kept = exits.result_of(source, extent) == exits.DIRECT
        new_term = not doubt_term(value, self.change.before, self.old)
        return match.doubting(
            self._doubt_value(value, fault, node, kept),
            doubt_term(value, source, extent) if new_term else "",
        )


@dataclass(frozen=True)
class StatementGuard(Guard):
    """As in `if not rows: return 0`, `d.setdefault(k, [])`, or an `if` or `try` around the code."""

    around: Surround

    @property
    def summary(self) -> str:
        return f"added `{brief(self.around.added[0])}`"

    @cached_property
    def _way_out(self) -> ast.stmt | None:
        return next((each for each in self.around.added if isinstance(each, Exit)), None)

    def _match(self, fault: Fault, node: ast.AST) -> Match:
        source, way_out = fault.source, self._way_out
        subjects = bind_subjects(self.change, self.anchor, self.around.added, source, node)
        value = getattr(way_out, "value", None)
        try:
            check_reached(source, node)
            doubt = self._check_exit(way_out, source, node) if way_out else ""
        except Unfit:
            if inline := self._as_inline(fault, node, subjects):
                return inline
            raise
        if isinstance(way_out, ast.Return):
            kept = exits.result_of(source, node) not in ("nothing", "generator")
            doubt = doubt or self._doubt_value(value, fault, node, kept)
        for each in self.around.added:
            if isinstance(each, ast.Assign):
                doubt = doubt or self._doubt_value(each.value, fault, node, kept=False)
        last = self._last_covered(source, node)
        return Match(source, node, partial(self._write, subjects, node, last), doubt)

    def _check_exit(self, way_out: ast.stmt, source: Source, node: ast.AST) -> str:
        before, doubt = self.change.before, ""
        if obstacle := exits.obstacle(source, node, way_out):
            ours = exits.obstacle(before, self.anchor, way_out)
            if ours.split()[:3] != obstacle.split()[:3]:
                raise Unfit(obstacle)
            doubt = obstacle if "skip" in obstacle else ""
        if not isinstance(way_out, ast.Return):
            return doubt
        ours, theirs = exits.result_of(before, self.anchor), exits.result_of(source, node)
        if is_none(way_out.value):
            fits = theirs not in ("tuple", "dict", "list", "set")
            if theirs == "str" != ours:
                doubt = doubt or "the fix gives None, where this function gives text"
        else:
            given = kind(self.change.after, way_out.value or way_out)
            fits = ours != exits.DIRECT and given == theirs
        if ours != theirs and not fits:
            raise Unfit(f"`{brief(way_out)}` is not the kind of result that this function gives")
        return doubt

    def _as_inline(self, fault: Fault, node: ast.AST, subjects: Subjects) -> Match | None:
        """Where the precedent's result was the failing expression, its value can stand for that."""
        source, added = fault.source, self.around.added
        if len(added) != 2 or self.around.wrapper:
            return None
        check, way_out = added
        if not isinstance(check, ast.If) or not isinstance(way_out, ast.Return):
            return None
        value, test = way_out.value, check.test
        if not value or not isinstance(node, ast.expr):
            return None
        before, is_member = self.change.before, isinstance(node, ast.Attribute)
        ours = _chain(before, self.anchor) if is_member else self.anchor
        if exits.result_of(before, ours) != exits.DIRECT:
            return None
        extent = _chain(source, node) if is_member else node
        if is_none(value) and not (is_member and _is_handed_on(source, extent)):
            return None
        _check_inline(extent)

        def write(patch: Patch) -> None:
            writer = subjects.writer(patch, node)
            text = patch.text(extent)
            text = f"({text})" if "\n" in text else text
            if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
                text = f"{text} if {writer.write(test.operand)} else {writer.write(value)}"
            else:
                text = f"{writer.write(value)} if {writer.write(test)} else {text}"
            patch.replace(extent, text, ast.IfExp(test, value, value))

        return Match(source, node, write).doubting(
            self._doubt_value(value, fault, node, kept=False),
            doubt_term(value, source, extent),
            "the precedent returned None, and here the code goes on with it" * is_none(value),
        )

    def _last_covered(self, source: Source, node: ast.AST) -> ast.stmt:
        """A wrapper that skips the statement must also skip those that need what it gives."""
        around, last = self.around, source.statement(node)
        if around.wrapper is None or isinstance(around.wrapper, ast.With):
            return last
        if any(isinstance(each, ast.Assign | ast.Raise | Exit) for each in around.added):
            if not self._way_out and type(around.core) is not type(last):
                raise Unfit("the precedent's fallback suits another kind of statement")
            if isinstance(around.core, ast.Assign) and not self._way_out:
                _check_same_extent(self.change.before, self.anchor, source, node)
            return last
        if _does_more(source, node) and not _does_more(self.change.before, self.anchor):
            raise Unfit("skipping the statement would skip other work that is in it")
        first, block = last, source.block(last)
        fresh = {n.id for n in within(first) if isinstance(n, ast.Name) and _only_here(source, n)}
        for later in block[block.index(first) + 1 :]:
            needs = exits.reads(later, fresh) or exits.fails_alike(source, later, node)
            if needs and block.index(later) != block.index(last) + 1:
                raise Unfit(f"line {later.lineno} needs what the skipped statement gives")
            if needs:
                last, fresh = later, fresh | exits.written(source, later)
        if isinstance(last, ast.Return) and not isinstance(around.core, ast.Return):
            raise Unfit("the precedent skips a statement, and here that would skip the result")
        return last

    def _write(self, subjects: Subjects, node: ast.AST, last: ast.stmt, patch: Patch) -> None:
        statement = patch.source.statement(node)
        bind_targets(self.around, subjects.bound, statement)
        writer = subjects.writer(patch, node)
        writer.declare(self.around.added)
        self.around.write(writer, statement, last)


def _does_more(source: Source, node: ast.AST) -> bool:
    """Whether the node's statement is a block, or a call that the node only feeds."""
    statement = source.statement(node)
    feeds = isinstance(statement, ast.Expr) and statement.value is not _chain(source, node)
    return feeds or (hasattr(statement, "body") and statement is not node)


def _is_handed_on(source: Source, node: ast.AST) -> bool:
    return isinstance(source.parent(node), ast.Assign | ast.Call | ast.keyword | ast.FormattedValue)


def _only_here(source: Source, name: ast.Name) -> bool:
    return source.bindings(name.id, name)[:1] == [name]


def _check_same_extent(before: Source, anchor: ast.AST, source: Source, node: ast.AST) -> None:
    ours, theirs = (
        kind(s, getattr(s.statement(n), "value", n)) for s, n in ((before, anchor), (source, node))
    )
    if ours != theirs and {ours, theirs} != {"", "number"}:
        raise Unfit("the precedent's fallback is another kind of value than is assigned here")


def _check_inline(extent: ast.AST) -> None:
    if not isinstance(extent, ast.expr) or isinstance(
        getattr(extent, "ctx", 0), ast.Store | ast.Del
    ):
        raise Unfit("the precedent guards a value, and this is an assignment")


def _chain(source: Source, node: ast.AST) -> ast.AST:
    """The whole of `a.b(c)[d]`, given its start."""
    while (parent := source.parent(node)) and is_head(node, parent):
        node = parent
    return node


def _extent(source: Source, node: ast.AST, wide: bool, is_test: bool) -> ast.AST:
    """How much a conditional should cover: with `wide`, all that computes with the value."""
    if isinstance(node, ast.Attribute) or wide:
        node = _chain(source, node)
    while (wide or is_test) and (parent := source.parent(node)):
        scales = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult | ast.Div)
        converts = isinstance(parent, ast.Call) and kind(source, parent) == "number"
        if not (scales or converts or (is_test and isinstance(parent, ast.Compare))):
            break
        node = parent
    return node


def _is_test(source: Source, node: ast.AST) -> bool:
    parent = source.parent(node)
    if isinstance(parent, ast.BoolOp):
        return _is_test(source, parent)
    return getattr(parent, "test", None) is node or node in getattr(parent, "ifs", ())
