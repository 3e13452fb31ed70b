"""The checks for Python, on syntax trees. Nothing here runs or imports the service's code."""

import copy
import warnings
from collections.abc import Iterator

from mendd.code.diffs import hunks
from mendd.crash.model import Crash
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python import debugging, effects, names, removing, swallowing
from mendd.draft.checks.python.change import Change
from mendd.draft.checks.python.module import FILENAME, Module
from mendd.draft.types import Draft

# Compiling warns about the service's style, which has no place in mendd's own log.
warnings.filterwarnings("ignore", module=FILENAME)


def objections(draft: Draft, crash: Crash) -> Iterator[Finding]:
    try:
        after = Module(draft.after, earlier=draft.before)
    except (SyntaxError, ValueError) as error:
        yield refuse(f"it does not compile: {error}".replace(f"{FILENAME}, ", ""))
        return
    try:
        before = Module(draft.before)
    except (SyntaxError, ValueError):
        yield from _mends_syntax(draft, after, crash)
        return
    change = Change(before, after, crash, draft.file)
    if [step.key for step in before.steps] == [step.key for step in after.steps]:
        yield refuse("it changes nothing that runs")
    yield from swallowing.objections(change)
    yield from effects.objections(change)
    yield from removing.objections(change)
    yield from debugging.objections(change)
    yield from names.objections(change)


def _mends_syntax(draft: Draft, after: Module, crash: Crash) -> Iterator[Finding]:
    """There is no old tree to compare with, so all that is on a changed line counts as new."""
    changed = {line for hunk in hunks(draft.before, draft.after) for line in hunk.new}
    before = copy.copy(after)
    before.steps = [step for step in after.steps if changed.isdisjoint(step.lines)]
    if len(before.steps) == len(after.steps):
        yield refuse("it removes the failing work")
    yield from effects.objections(Change(before, after, crash, draft.file))
