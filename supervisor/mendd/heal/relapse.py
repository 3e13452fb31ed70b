"""Telling from a later crash that a kept fix was wrong."""

from mendd.code import diffs
from mendd.crash.kinds import kinds_of
from mendd.crash.model import Crash
from mendd.heal import leads
from mendd.heal.desk import Case, Desk
from mendd.process.lifecycle import Exit
from mendd.process.unit import Unit
from mendd.store.incident import Attempt


def against(case: Case, kept: Attempt, crash: Crash, sources: dict[str, str]) -> str:
    """Why this crash, in files with these digests, condemns the fix; or nothing."""
    for step in (step for step in kept.steps if step.file in sources):
        before, after, now = map(case.desk.text, (step.before, step.after, sources[step.file]))
        same_kind = kinds_of(step.crash)[:1] == kinds_of(crash)[:1]
        line = crash.culprit.source if crash.culprit and crash.file == step.file else None
        at_patch = same_kind and line in _written(before, after)
        if (at_patch or crash.fingerprint == step.crash.fingerprint) and still_applied(
            before, after, now
        ):
            return f"the crash came back after the fix: {crash.headline}"
    untouched = any(sources.get(file) == after for file, (_, after) in kept.files.items())
    if untouched and not case.incident.proven and leads.caused_by(case, kept, crash):
        return f"the unproven fix crashed in its own lines: {crash.headline}"
    return ""


def ended_its_trial_run(desk: Desk, kept: Attempt, unit: Unit, last: Exit) -> bool:
    """A job can outlast its window, and its fix is then kept, unproven, until that run ends."""
    record = kept.trial
    if not record or not unit.spec.is_job or desk.journal.incident(kept.incident).proven:
        return False
    return (record.keeper, record.unit, record.run) == (desk.keeper_id, unit.name, last.run)


def still_applied(before: str, after: str, now: str) -> bool:
    """Whether a fix is still in a file that may have been edited since."""
    if now in (before, after):
        return now == after
    lines = {line.strip() for line in diffs.lines_of(now)}
    written, removed = _written(before, after), _written(after, before)
    return written <= lines if written else not removed <= lines


def _written(before: str, after: str) -> set[str]:
    lines = diffs.lines_of(after)
    return {lines[n - 1].strip() for hunk in diffs.hunks(before, after) for n in hunk.new} - {""}
