"""The checks for Python, on syntax trees. Nothing here runs or imports the service's code."""

import contextlib
from collections.abc import Iterator

from mendd.code.diffs import hunks
from mendd.code.source import Source, source_of
from mendd.crash.model import Crash
from mendd.draft.checks.finding import Finding, refuse
from mendd.draft.checks.python import debugging, effects, names, removing, swallowing
from mendd.draft.checks.python.difference import Difference
from mendd.draft.types import Draft


def objections(draft: Draft, crash: Crash) -> Iterator[Finding]:
    before = None
    with contextlib.suppress(SyntaxError):
        before = source_of(draft.before, draft.file)
    try:
        after = source_of(draft.after, draft.file)
    except SyntaxError as error:
        yield refuse(f"it does not compile: {error.msg} (line {error.lineno or 1})")
        return
    if after.flaw:
        yield refuse(f"it does not compile: {after.flaw}")
    if before is None:
        yield from _mends_syntax(draft, after, crash)
        return
    change = Difference(before, after, crash)
    if not (change.removed or change.added or change.moved):
        yield refuse("it changes nothing that runs")
    for rules in (swallowing, effects, removing, debugging, names):
        yield from rules.objections(change)


def _mends_syntax(draft: Draft, after: Source, crash: Crash) -> Iterator[Finding]:
    """There is no old tree to compare with, so all that is on a changed line counts as new."""
    changed = {line for hunk in hunks(draft.before, draft.after) for line in hunk.new}
    change = Difference(after, after, crash)
    change.added = [each for each in change.news if changed.intersection(each.lines)]
    if not change.added:
        yield refuse("it removes the failing work")
    yield from effects.objections(change)
