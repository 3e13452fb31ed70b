"""The checks for Python, on syntax trees. Nothing here runs or imports the service's code."""

import warnings
from collections.abc import Iterator

from mendd.crash.model import Crash
from mendd.draft.checks.finding import Objection, propose, refuse
from mendd.draft.checks.python import effects, inventing, names, removing, swallowing
from mendd.draft.checks.python.change import Change
from mendd.draft.checks.python.module import FILENAME, Module, is_output
from mendd.draft.checks.size import hunks
from mendd.draft.types import Draft

# Compiling warns about the service's style, which has no place in mendd's own log.
warnings.filterwarnings("ignore", module=FILENAME)


def objections(draft: Draft, crash: Crash) -> Iterator[Objection]:
    try:
        after = Module(draft.after, earlier=draft.before)
    except (SyntaxError, ValueError) as error:
        yield refuse(f"it does not compile: {error}".replace(f"{FILENAME}, ", ""))
        return
    try:
        before = Module(draft.before)
    except (SyntaxError, ValueError):
        if not names.frees_reserved_word(draft.before, after):
            yield _mends_syntax(draft)
        return
    change = Change(before, after, crash, draft.file)
    if [step.key for step in before.steps] == [step.key for step in after.steps]:
        yield refuse("it changes nothing that runs")
    yield from swallowing.objections(change)
    yield from effects.objections(change)
    yield from removing.objections(change)
    if _only_adds_output(change):
        yield refuse("it changes nothing but logging")
    yield from names.objections(change)
    yield from inventing.objections(change)


def _only_adds_output(change: Change) -> bool:
    added = change.added
    return bool(added) and not change.removed and all(is_output(step.node) for step in added)


def _mends_syntax(draft: Draft) -> Objection:
    changed = hunks(draft.before.split("\n"), draft.after.split("\n"))
    written = [line.strip() for _, new in changed for line in new]
    if all(line in ("", "pass", "...") or line.startswith("#") for line in written):
        return refuse("it removes the failing work")
    return propose("the file did not compile before, so the change cannot be compared with it")
