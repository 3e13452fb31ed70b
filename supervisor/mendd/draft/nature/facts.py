"""What can be shown about a change and the crash that it is meant to mend."""

import ast
import re
from collections import Counter
from functools import cached_property, lru_cache
from typing import Any

from mendd.code import stdlib
from mendd.code.diffs import shared_start
from mendd.code.flow import definitions
from mendd.code.source import Source
from mendd.code.syntax import last_name, under, within
from mendd.crash.fault import Fault, fault_of
from mendd.crash.kinds import kinds_of
from mendd.crash.model import Crash
from mendd.crash.removed import PYTHON_2_BUILTINS, PYTHON_2_MODULES
from mendd.draft.nature.edits import Edit, change_between, full_name, move_of
from mendd.draft.nature.leftovers import is_anothers, may_stay
from mendd.draft.replay.moves import is_typo
from mendd.store.precedent import Precedent

# One of these that lacks a member is more likely the wrong value than a changed class.
_VALUES = {*stdlib.BUILTINS, "NoneType", "date", "datetime", "time", "timedelta", "Decimal"}
_VALUES |= {"Fraction", "UUID", "OrderedDict", "defaultdict", "Counter", "deque", "generator"}
_VALUES |= {"coroutine", "function", "method", "dict_keys", "dict_values", "dict_items"}
_UNIT = re.compile(
    "[num]?s|(?:milli|micro|nano)?sec(?:ond)?s?|millis|micros|mins|minutes|hours|days|[kmg]i?b"
    "|cents|pence|pct|percent|bps|[mck]m|kg|deg|degrees|rad|radians"
)
# Code that uses one of these was written when `/`, `str`, `round` and `map` meant something else.
_PYTHON_2 = {
    "builtins": PYTHON_2_BUILTINS,
    "itertools": "ifilter ifilterfalse imap izip izip_longest",
    "operator": "div getslice idiv isCallable repeat sequenceIncludes",
    "os": "getcwdu",
    "string": "atof atoi join letters lowercase maketrans uppercase",
    "sys": "maxint",
    "urllib": "quote quote_plus unquote unquote_plus urlencode urlopen urlretrieve",
    "": f"{PYTHON_2_MODULES} commands md5 sets thread",
}


class Facts:
    def __init__(self, before: str, after: str, crash: Crash, file: str | None) -> None:
        self.before, self.after, self.crash = before, after, crash
        self.change = change_between(before, after, crash.runtime, file or "")
        self.fault = fault_of(crash)
        self.edit_shapes = Counter(edit.shape for edit in self.change.edits)
        frames = [*reversed(crash.frames), *(f for raised in crash.chain for f in raised.frames)]
        self._lines = [*dict.fromkeys(f.line for f in frames if f.own and f.file == file)]

    @cached_property
    def failing(self) -> list[ast.stmt]:
        """The statements that the crash passed through, deepest first."""
        if not (source := self.change.before):
            return []
        at = {n.lineno: n for n in source.nodes if isinstance(n, ast.expr | ast.stmt | ast.alias)}
        return [*dict.fromkeys(source.statement(at[line]) for line in self._lines if line in at)]

    @cached_property
    def gone(self) -> set[str]:
        """What the error says is missing, as `full_name` spells it."""
        fault, source = self.fault, self.change.before
        if not fault.is_gone or not fault.name:
            return set()
        if fault.family in ("module", "syntax") or not source:
            return {fault.name}
        if fault.family == "name":
            return {f"builtins.{fault.name}"}
        named = {f"{fault.owner}.{fault.name}"} if fault.owner_kind == "module" else set()
        nodes = [node for statement in self.failing for node in within(statement)]
        if fault.family == "keyword":
            keywords = (each for n in nodes if isinstance(n, ast.Call) for each in n.keywords)
            names = {full_name(source, each) for each in keywords if each.arg == fault.name}
            return {name for name in names if len(names) == 1 or fault.owner in name}
        members = (n for n in nodes if isinstance(n, ast.Attribute) and n.attr == fault.name)
        return named if fault.imported else named | {full_name(source, each) for each in members}

    def is_gone(self, name: str) -> bool:
        return any(under(name, each) for each in self.gone)

    @cached_property
    def leftover(self) -> int:
        """The first line that still uses what is missing, or 0."""
        source = self.change.after
        if not self.gone or any(edit.now in self.gone for edit in self.change.edits):
            return 0
        name = self.fault.name
        if not source:
            if self.fault.family == "syntax":  # It compiles now, but may still look the word up.
                return self._line_of(rf"""(?<![\w\s])\s*(['"]){name}\1""")
            return self._line_of(rf"\b{re.escape(name)}\b")
        keywords = (each for each in source.all(ast.keyword) if each.arg == name)
        named = (*source.named[name], *source.imports, *keywords)
        uses: list[Any] = [node for node in named if self.is_gone(full_name(source, node))]
        uses += [
            n for n in source.all(ast.Constant) if n.value == name and _is_asked_for(source, n)
        ]
        mends = [edit for edit in self.change.edits if self.is_gone(edit.was)]
        fixes = [edit.new for edit in mends if isinstance(edit.new, ast.Call)]
        successors = {edit.now.rpartition(".")[2] for edit in mends if edit.now}
        uses = [n for n in uses if not (isinstance(n, ast.Constant) and source.parent(n) in fixes)]
        return min((n.lineno for n in uses if not may_stay(source, n, successors)), default=0)

    def _line_of(self, pattern: str) -> int:
        found = re.search(pattern, self.after)
        return self.after.count("\n", 0, found.end()) + 1 if found else 0

    def follows(self, precedent: Precedent) -> bool:
        """Whether it makes all of the precedent's change, and no other."""
        taught = facts_of(precedent)
        needed = {edit.shape for edit in taught.change.edits if not self._may_skip(edit, taught)}
        return needed <= self.edit_shapes.keys() and not self.beside(precedent)

    def beside(self, precedent: Precedent) -> list[Edit]:
        """The edits for which the precedent gives no ground."""
        taught = facts_of(precedent)
        return [edit for edit in self.change.edits if not self._is_taught(edit, taught)]

    def _is_taught(self, edit: Edit, taught: "Facts") -> bool:
        if edit.shape not in taught.edit_shapes:
            alike = (_swap(each) == _swap(edit) for each in taught.change.edits if each.now)
            return stdlib.has_moved(edit.was, edit.now) and any(alike)
        source = self.change.before
        member = getattr(edit.old, "func", edit.old)
        if (
            source
            and isinstance(member, ast.Attribute)
            and edit.was
            and is_anothers(source, member)
        ):
            return False
        if source and edit.was[:1] == "." and edit.was[1:] in source.members:
            return source.statement(edit.old) in self.failing  # Elsewhere it may be the file's own.
        if edit.was or edit.now:  # That one name has gone does not show that its neighbours have.
            return self._is_forced(edit) or any(edit.was == e.was for e in taught.change.edits)
        return not edit.is_vague or self.edit_shapes[edit.shape] <= taught.edit_shapes[edit.shape]

    def _is_forced(self, edit: Edit) -> bool:
        """Whether it replaces what is missing, or a neighbour that is known to have gone too."""
        if self.is_gone(edit.was) or edit.now in self.gone:
            return True
        return edit.was.rpartition(".")[0] in self.owners and _plainly_moves(edit)

    def _may_skip(self, edit: Edit, taught: "Facts") -> bool:
        """Whether an edit of a precedent's is tidying, or has nothing to act on here."""
        old, theirs, ours = edit.old, taught.change.after, self.change.after
        if not theirs or not ours:
            return False
        if isinstance(old, ast.Assign) and edit.new is None:
            read = {node.id for node in theirs.nodes if isinstance(node, ast.Name)}
            return all(isinstance(name, ast.Name) and name.id not in read for name in old.targets)
        if isinstance(old, ast.YieldFrom):
            return True  # One that is left in an `async def` does not compile.
        moves = edit.now and edit.was.rpartition(".")[2] == edit.now.rpartition(".")[2]
        return bool(moves) or (isinstance(old, ast.alias) and edit.new is None)

    def overlaps(self, precedent: Precedent) -> bool:
        """Whether the precedent makes one of the same edits, or replaces the same missing name."""
        theirs = facts_of(precedent).change.edits
        return any(edit.shape in self.edit_shapes or self.is_gone(edit.was) for edit in theirs)

    @property
    def owners(self) -> set[str]:
        """What lacks the name, as the error calls it and as the imports show it."""
        return {self.fault.owner, *filter(None, (name.rpartition(".")[0] for name in self.gone))}

    def is_about(self, precedent: Precedent) -> bool:
        """Whether the precedent shows where this name went, or where a neighbour of it did."""
        taught = facts_of(precedent)
        # A built-in such as `round` or `max` is too likely to be a mere namesake.
        guessed = any(edit.now.startswith("builtins.") for edit in self.change.edits)
        same_name = self.fault.name == taught.fault.name
        if same_name and self._is_class_beside(taught.fault.owner):
            return True
        return bool(self.owners & taught.owners) and (same_name or not guessed)

    def _is_class_beside(self, other: str) -> bool:
        """Python takes a method from all the classes of one of its modules at once."""
        module, source = other.rpartition(".")[0], self.change.before
        name = self.fault.owner.removeprefix(f"{module}.")
        if (
            not source
            or self.fault.owner_kind != "instance"
            or not stdlib.exists(f"{module}.{name}")
        ):
            return False
        imported = any(under(each.loads, module) for each in source.imports.values())
        return imported and all(each.name != name for each in source.all(ast.ClassDef))

    def same_fault(self, precedent: Precedent) -> bool:
        taught = facts_of(precedent)
        if self.gone:
            return self.fault.name == taught.fault.name and self.is_about(precedent)
        ours, theirs = (
            (kinds_of(each.crash)[:1], each.crash.type, each.fault.name, each.fault.types)
            for each in (self, taught)
        )
        return ours == theirs

    @property
    def only_renames(self) -> bool:
        return all(edit.now and self._is_forced(edit) for edit in self.change.edits)

    @property
    def changes_unit(self) -> bool:
        """Whether the unit in a name comes, goes or changes, as from `timeout_ms` to `timeout`."""
        return any(_units(edit.was) != _units(edit.now) for edit in self.change.edits)

    @property
    def never_worked(self) -> bool:
        """Whether what is missing is part of an interface, and not of this run's data."""
        fault, source = self.fault, self.change.before
        if not self.gone or not source:
            return fault.family == "syntax"
        edits = [edit for edit in self.change.edits if self.is_gone(edit.was)]
        if fault.family == "name":  # Which variable was meant is known only for a slip of the pen.
            return all("." in edit.now or _respells(edit) for edit in edits)
        if not any(name.startswith(".") for name in self.gone) or fault.family == "keyword":
            return fault.owner_kind != "instance" or fault.owner.rpartition(".")[2] not in _VALUES
        if fault.owner.rpartition(".")[2] in _VALUES or fault.name in source.members:
            return False
        return all(_respells(edit) or _is_own_method(source, edit.old, fault) for edit in edits)

    @property
    def is_python_2(self) -> bool:
        splits = (name.rpartition(".") for name in self.gone)
        return any(
            name in _PYTHON_2.get(module, "").split()
            for module, dot, name in splits
            if module or not dot
        )


@lru_cache(maxsize=64)
def facts_of(precedent: Precedent) -> Facts:
    return Facts(precedent.before, precedent.after, precedent.crash, precedent.crash.file)


def _respells(edit: Edit) -> bool:
    return is_typo(edit.was.rpartition(".")[2], edit.now.rpartition(".")[2])


def _units(name: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.split(r"[.(]", name)[-1])
    return {word for word in map(str.lower, words) if words[1:] and _UNIT.fullmatch(word)}


def _is_own_method(source: Source, member: Any, fault: Fault) -> bool:
    """Fields vary as a dict's keys do, and an object from elsewhere may be of another class."""
    made = definitions(source, member.value) or [member.value]
    makers = {last_name(getattr(each, "func", each)) for each in made}
    return source.is_called(member) and makers <= {"self", fault.owner.rpartition(".")[2]}


def _plainly_moves(edit: Edit) -> bool:
    """Into a part of its own package, or within Python's library. Elsewhere may be a namesake."""
    origin, target = move_of(edit.was, edit.now)
    return under(target, origin) or stdlib.has_moved(edit.was, edit.now)


def _swap(edit: Edit) -> tuple[str, str, str]:
    """The module of a renaming, and its endings: `string` and `bytes` for `encodestring`."""
    at = shared_start(edit.was, edit.now)
    return edit.was.rpartition(".")[0], edit.was[at:], edit.now[at:]


def _is_asked_for(source: Source, text: ast.AST) -> bool:
    return last_name(getattr(source.parent(text), "func", None)) in ("getattr", "hasattr")
