"""Two versions of a file, compared step by step."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable

from mendd.crash.model import Crash
from mendd.heal.checks.finding import failing_lines
from mendd.heal.checks.python.module import Module, Step, is_output
from mendd.heal.checks.size import changed_ranges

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

    def _take_moves(self) -> dict[Step, Step]:
        moved = {}
        for alike in (lambda s: s.key, lambda s: (s.scope, s.text), lambda s: s.text):
            for old in list(self.removed):
                if new := next((new for new in self.added if alike(new) == alike(old)), None):
                    moved[old] = new
                    self.removed.remove(old)
                    self.added.remove(new)
        return moved

    def _pair(self) -> dict[Step, Step]:
        words = {step: _words(step) for step in (*self.removed, *self.added)}
        scored = [
            (len(words[old] & words[new]) / len(words[old] | words[new]), old, new)
            for old in self.removed
            for new in self.added
            if old.scope == new.scope and _may_succeed(old.node, new.node)
        ]
        pairs: dict[Step, Step] = {}
        taken = set()
        for _, old, new in sorted(scored, key=lambda entry: -entry[0]):
            if old not in pairs and new not in taken:
                pairs[old] = new
                taken.add(new)
        return pairs


def _words(step: Step) -> set[str]:
    return set(re.findall(r"^\w+|'[^']*'", step.text))


def _may_succeed(old: ast.AST, new: ast.AST) -> bool:
    if is_output(new) and not is_output(old):
        return False
    related = any(isinstance(old, family) and isinstance(new, family) for family in _FAMILIES)
    return related or type(old) is type(new)
