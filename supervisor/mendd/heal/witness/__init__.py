"""Seeing whether a repair's lines run, where it has no other evidence.

The service is started with `hook/` on its PYTHONPATH. On Python 3.12 and later, the hook prints one
line when the changed statements nearest the crash have all run, and the keeper reports that line.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from mendd.base.worker import WorkerFailed, Workers
from mendd.heal import blame
from mendd.heal.case import Case
from mendd.process.unit import Unit
from mendd.store.incident import Attempt, Incident

Statements = tuple[tuple[str, int, int], ...]  # each one's file, first line and last line

_MARKER = re.compile(r"mendd: the fix for incident (\d+) has run \(attempt \d+, \w+\)")
_HOOK = str(Path(__file__).with_name("hook"))


def marker(attempt: Attempt) -> str:
    """The digest is there so that text which the service merely echoes cannot pass for it."""
    detail = f"attempt {attempt.number}, {attempt.patch[:16]}"
    return f"mendd: the fix for incident {attempt.incident} has run ({detail})"


def incident_in(text: str) -> int | None:
    """The incident that a marker names."""
    return int(found[1]) if (found := _MARKER.fullmatch(text)) else None


def follow(units: Iterable[Unit], incident: Incident) -> None:
    """Watch for the latest attempt if it still needs that, from the service's next start."""
    attempt = incident.latest_if("trial", "kept") if not incident.proven else None
    for unit in units:
        if attempt and attempt.watched:
            inherited = unit.spec.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            path = os.pathsep.join(filter(None, (_HOOK, inherited)))
            task = {"say": marker(attempt), "statements": attempt.watched}
            unit.extra_env = {"PYTHONPATH": path, "MENDD_WITNESS": json.dumps(task)}
            unit.extra_expect = [marker(attempt)]
        elif incident.id in map(incident_in, unit.extra_expect):
            unit.extra_env, unit.extra_expect = {}, []
            unit.rearm()


async def statements_of(case: Case, workers: Workers) -> Statements:
    """Those to watch. None for a choice: that its lines ran does not show that they were needed."""
    attempt, found = case.attempt, list[tuple[str, int, int]]()
    if attempt.choice or attempt.no_lesson or case.incident.crash.runtime != "python":
        return ()
    for step in attempt.steps:
        before, after = map(case.text, attempt.files[step.file])
        line = next((f.line for f in blame.own_frames(step.crash) if f.file == step.file), None)
        spans = []
        with contextlib.suppress(WorkerFailed):
            spans = await workers.call(_changed_statements, before, after, line or 1)
        if not spans:
            return ()
        found += [(os.path.join(attempt.root, step.file), *span) for span in spans]
    return tuple(found)


def _changed_statements(before: str, after: str, line: int) -> list[tuple[int, int]]:
    from mendd.heal.witness.statements import changed_near

    return changed_near(before, after, line)
