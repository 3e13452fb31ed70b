"""Two versions of a Python file, compared by the statements that can run."""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from mendd.code.compare import likeness
from mendd.code.diffs import changed_runs, pair_alike
from mendd.code.outline import names_blamed
from mendd.code.source import Source
from mendd.code.syntax import Function, Importing, Loop, is_output
from mendd.crash.fault import fault_of
from mendd.crash.model import Crash, Frame
from mendd.draft.checks.python.statements import Reachable, Statement

_WORK = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr | ast.Delete
_FAMILIES = (_WORK, Importing, Function, Loop, ast.With | ast.AsyncWith)


class Difference:
    """`removed` and `added` hold every statement that differs, but for those that only `moved`.

    `successor` gives, for a removed statement, the added one that is most like it.
    """

    def __init__(self, before: Source, after: Source, crash: Crash) -> None:
        self.before, self.after, self.crash = before, after, crash
        self.olds = Reachable(before).statements
        self.news = Reachable(after, earlier=before.text).statements
        self.fault, self.blamed = fault_of(crash), names_blamed(crash)
        places: tuple[Frame | Crash, ...] = (*crash.frames, crash)
        self._failing = {each.line for each in places if each.file == after.file and each.line}
        self.removed: list[Statement] = []
        self.added: list[Statement] = []
        for olds, news in changed_runs(self.olds, self.news, lambda s: s.key(as_written=True)):
            for gone, come in changed_runs(olds, news, Statement.key):
                self.removed += gone
                self.added += come
        self.moved: dict[Statement, Statement] = {}
        self._take_moves(Statement.key)
        self._take_moves(lambda each: (each.scope, each.code))
        self._take_moves(lambda each: each.code)
        self.successor = pair_alike(self.removed, self.added, _likeness)

    def is_failing(self, old: Statement) -> bool:
        return any(line in old.lines for line in self._failing)

    def gained(self, facts: Callable[[Statement], Iterable[str]]) -> list[str]:
        """The facts that hold more often in the changed statements than they did."""
        old, new = (
            Counter(f for s in side for f in facts(s)) for side in (self.removed, self.added)
        )
        return list(new - old)

    @cached_property
    def fresh(self) -> list[Statement]:
        """The added statements that succeed no other."""
        rewritten = set(self.successor.values())
        return [each for each in self.added if each not in rewritten]

    @cached_property
    def now_read(self) -> set[str]:
        """The variables that the added statements read."""
        names = (n for each in self.added for n in each.nodes if isinstance(n, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Load)}

    def _take_moves(self, key: Callable[[Statement], Hashable]) -> None:
        waiting = defaultdict(list)
        for new in reversed(self.added):
            waiting[key(new)].append(new)
        self.moved |= {old: waiting[key(old)].pop() for old in self.removed if waiting[key(old)]}
        arrived = set(self.moved.values())
        self.removed = [each for each in self.removed if each not in self.moved]
        self.added = [each for each in self.added if each not in arrived]


def _likeness(old: Statement, new: Statement) -> float:
    """Any statement may succeed one of its own family and scope, but logging succeeds no work."""
    was, now = old.node, new.node
    related = type(was) is type(now) or any(
        isinstance(was, f) and isinstance(now, f) for f in _FAMILIES
    )
    if old.scope != new.scope or not related or (is_output(now) and not is_output(was)):
        return 0
    return 0.1 + likeness(was, now)
