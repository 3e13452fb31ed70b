"""Two versions of a file, compared step by step."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter

from mendd.crash.model import Crash
from mendd.draft.checks.finding import failing_lines
from mendd.draft.checks.python.module import Module, Step, is_output
from mendd.draft.checks.size import MAX_LINES, changed_ranges

_FAMILIES = (
    ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return | ast.Expr | ast.Delete,
    ast.Import | ast.ImportFrom,
    ast.FunctionDef | ast.AsyncFunctionDef,
    ast.With | ast.AsyncWith,
    ast.For | ast.AsyncFor | ast.While,
)


class Change:
    """`removed` and `added` hold every step that differs, other than those that only `moved`.

    `successor` gives, for a removed step, the added step that is most like it.
    """

    def __init__(self, before: Module, after: Module, crash: Crash, file: str) -> None:
        self.before, self.after, self.crash, self.file = before, after, crash, file
        self.blamed = set(re.findall(r"['\"](\w+)['\"]", crash.message[:500]))
        self._failing = failing_lines(crash, file)
        self.removed: list[Step] = []
        self.added: list[Step] = []
        keys = ([step.key for step in module.steps] for module in (before, after))
        for gone, come in changed_ranges(*keys):
            self.removed += before.steps[gone]
            self.added += after.steps[come]
        self.moved = self._take_moves()
        self.successor = self._pair()

    def is_failing(self, step: Step) -> bool:
        return any(line in step.lines for line in self._failing)

    def gained(self, facts: Callable[[Module, Step], Iterable[str]]) -> list[str]:
        """The facts that hold more often in the changed steps than they did."""
        old = Counter(fact for step in self.removed for fact in facts(self.before, step))
        new = Counter(fact for step in self.added for fact in facts(self.after, step))
        return list(new - old)

    @cached_property
    def fresh(self) -> list[Step]:
        """The added steps that succeed no other."""
        rewritten = set(self.successor.values())
        return [step for step in self.added if step not in rewritten]

    @cached_property
    def now_read(self) -> set[str]:
        """The variables that the added steps read."""
        names = (n for step in self.added for n in step.nodes if isinstance(n, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Load)}

    def _take_moves(self) -> dict[Step, Step]:
        moved = {}
        for alike in (attrgetter("key"), attrgetter("scope", "text"), attrgetter("text")):
            waiting = defaultdict(list)
            for new in reversed(self.added):
                waiting[alike(new)].append(new)
            for old in self.removed:
                if waiting[alike(old)]:
                    moved[old] = waiting[alike(old)].pop()
            arrived = set(moved.values())
            self.removed = [step for step in self.removed if step not in moved]
            self.added = [step for step in self.added if step not in arrived]
        return moved

    def _pair(self) -> dict[Step, Step]:
        words = {step: _words(step) for step in (*self.removed, *self.added)}
        output = {step for step in words if is_output(step.node)}
        # A draft within the size limit cannot shift a step further than this.
        near = (
            (abs(i - j), old, self.added[j])
            for i, old in enumerate(self.removed)
            for j in range(max(i - MAX_LINES, 0), min(i + MAX_LINES, len(self.added)))
        )
        scored = [
            (-len(words[old] & words[new]) / len(words[old] | words[new]), distance, old, new)
            for distance, old, new in near
            if old.scope == new.scope and _is_kin(old.node, new.node)
            if old in output or new not in output
        ]
        pairs: dict[Step, Step] = {}
        taken = set()
        for _, _, old, new in sorted(scored, key=lambda entry: entry[:2]):
            if old not in pairs and new not in taken:
                pairs[old] = new
                taken.add(new)
        return pairs


def _words(step: Step) -> set[str]:
    return set(re.findall(r"^\w+|'[^']*'", step.text))


def _is_kin(old: ast.AST, new: ast.AST) -> bool:
    related = any(isinstance(old, family) and isinstance(new, family) for family in _FAMILIES)
    return related or type(old) is type(new)
