"""Filing a crash: a new incident, a repeat of one, or the return of one that seemed mended."""

import time
from typing import Any, NamedTuple

from mendd.crash.kinds import kinds_of
from mendd.crash.model import Crash
from mendd.heal import outcomes, patching, read_gate, scene
from mendd.heal.desk import Case, Desk, tree_of
from mendd.memory.incident import OPEN, Attempt, Gate, Incident
from mendd.process.keeper_client import Report
from mendd.process.lifecycle import Exit
from mendd.process.unit import Unit
from mendd.redact import redact
from mendd.text import plain

_OUTPUT_KEPT = 16 * 1024
_OUTDATED = "its code changed after the crashed run had started, so the next crash will tell"


class Sighting(NamedTuple):
    unit: Unit
    last: Exit
    crash: Crash
    output: bytes

    @property
    def mendable(self) -> bool:
        return self.crash.cause == "code" and self.unit.spec.heal != "off"


def sight(desk: Desk, unit: Unit, last: Exit, report: Report) -> Sighting:
    spec = unit.spec
    if last.ending == "crashed" and not report.error:
        secrets = desk.secrets(spec)
        crash = scene.crash_in(report.output, last.status, spec.cwd, tree_of(spec), secrets)
    else:  # mendd ended it, or could not start it: whatever it printed is not the reason.
        crash = Crash(
            runtime="unknown",
            cause="environment" if report.error else "unknown",
            explanation=f"it could not be started: {report.error}" if report.error else last.reason,
            fingerprint="not-started" if report.error else last.reason.partition(":")[0],
            exit_status=last.status,
        )
    return Sighting(unit, last, crash, report.output)


def ran_an_abandoned_patch(desk: Desk, seen: Sighting) -> bool:
    """One that a full disk has kept mendd from restoring. Its crashes are not the service's."""
    root = tree_of(seen.unit.spec).root
    return any(
        attempt.incident not in desk.trials
        and attempt.root == root
        and seen.crash.file in attempt.files
        for attempt in desk.journal.exposed()
    )


def file_crash(desk: Desk, seen: Sighting) -> tuple[Case, bool]:
    """Its incident, and whether there is anything new to act on."""
    spec, journal = seen.unit.spec, desk.journal
    with journal.store.transaction():
        facts = _facts(desk, seen)
        incident = _returned(desk, seen, facts) or _repeated(desk, seen, facts)
        if is_new := incident is None:
            now = time.time()
            incident = journal.open(
                Incident(
                    service=spec.name,
                    state="healing",
                    count=0,
                    opened_at=now,
                    last_seen_at=now,
                    **facts,
                )
            )
        assert incident
        case = Case(desk, incident)
        news = _refresh(case, facts) or is_new or incident.state == "healing"
        case.update(count=incident.count + 1, last_seen_at=time.time())
        journal.count_crash(case.id)
    if is_new:
        place = f" at {seen.crash.file}:{seen.crash.line}" if seen.crash.file else ""
        case.say("incident", f"incident {case.id}: {seen.crash.headline}{place}")
    if case.is_open and not seen.mendable:
        _not_for_mending(case, seen.crash)
    return case, news and seen.mendable and case.is_open


def _facts(desk: Desk, seen: Sighting) -> dict[str, Any]:
    """What an incident records of its latest crash."""
    tree, secrets = tree_of(seen.unit.spec), desk.secrets(seen.unit.spec)
    found = scene.survey(seen.crash, tree, desk.home, secrets) if seen.mendable else scene.Scene({})
    files = [*found.files, seen.crash.file] if seen.mendable and seen.crash.file else []
    began = seen.last.at - seen.last.lasted
    if any(tree.digest(file) and tree.changed_since(file, began) for file in files):
        found = scene.Scene({}, _OUTDATED)
    output = redact(plain(seen.output[-2 * _OUTPUT_KEPT :].decode(errors="replace")), secrets)
    return {
        "unit": seen.unit.name,
        "root": tree.root,
        "crash": seen.crash,
        "output": output[-_OUTPUT_KEPT:],
        "lasted": seen.last.lasted,
        "sources": {file: desk.journal.keep_blob(data) for file, data in found.files.items()},
        "off_limits": found.off_limits,
    }


def _repeated(desk: Desk, seen: Sighting, facts: dict[str, Any]) -> Incident | None:
    service, outdated = seen.unit.spec.name, facts["off_limits"] == _OUTDATED
    incident = desk.journal.latest(service, seen.crash.fingerprint)
    if incident is None and outdated:
        # Its fingerprint is off: a traceback quotes the file as it is now, not as it ran.
        alike = desk.journal.incidents(service=service)
        fault = seen.crash.headline, seen.crash.file
        incident = next((i for i in alike[::-1] if (i.crash.headline, i.crash.file) == fault), None)
    if incident is None or incident.state in OPEN or incident.resolution == "dismissed":
        return incident
    if incident.resolution in ("recovered", "removed"):
        return desk.journal.update(incident.id, state="healing", resolution="", ended_at=None)
    # Mended. Either this run began before the fix, or a deployment has overwritten the fix.
    return incident if outdated else None


def _refresh(case: Case, facts: dict[str, Any]) -> bool:
    """Take in the latest crash. True if it happened in other code than the one before."""
    incident, trial = case.incident, case.desk.trials.get(case.id)
    if not case.is_open or facts["off_limits"] == _OUTDATED or (trial and not trial.by_person):
        return False
    if any(attempt.incident == case.id for attempt in case.journal.exposed()):
        return False
    changed = any(getattr(incident, key) != facts[key] for key in ("root", "sources", "off_limits"))
    if trial:
        facts = facts | {"unit": incident.unit}
    case.update(**facts, **({"spent": (), "shares": None} if changed else {}))
    return changed


def _returned(desk: Desk, seen: Sighting, facts: dict[str, Any]) -> Incident | None:
    """If a kept fix has not stopped its crash, withdraw it."""
    if not seen.mendable or facts["off_limits"] == _OUTDATED:
        return None
    for attempt in reversed(desk.journal.kept_for(seen.unit.spec.name)):
        if attempt.root == facts["root"] and _is_back(desk, attempt, seen.crash, facts["sources"]):
            case = Case(desk, desk.journal.incident(attempt.incident))
            why = f"the crash came back after the fix: {seen.crash.headline}"
            outcomes.withdraw(case, attempt, "withdrawn", why, "mendd")
            case.tell("rolled-back", why, f"incidents {case.id}", about="withdrawn")
            return case.update(state="healing")
    return None


def _is_back(desk: Desk, attempt: Attempt, crash: Crash, sources: dict[str, str]) -> bool:
    for step in attempt.steps:
        if step.file not in sources or not _same_fault(step.crash, crash):
            continue
        before, after, now = map(desk.text, (step.before, step.after, sources[step.file]))
        if still_applied(before, after, now):
            written = _written(before, after)
            at_patch = crash.file == step.file and crash.culprit and crash.culprit.source in written
            if at_patch or crash.fingerprint == step.crash.fingerprint:
                return True
    return False


def still_applied(before: str, after: str, now: str) -> bool:
    """Whether a fix is still in a file that may have been edited since."""
    if now in (before, after):
        return now == after
    lines = {line.strip() for line in patching.lines_of(now)}
    written, removed = _written(before, after), _written(after, before)
    return written <= lines if written else not removed <= lines


def _written(before: str, after: str) -> set[str]:
    lines = patching.lines_of(after)
    return {lines[n - 1].strip() for hunk in patching.hunks(before, after) for n in hunk.new} - {""}


def _same_fault(one: Crash, other: Crash) -> bool:
    return one.fingerprint == other.fingerprint or kinds_of(one)[:1] == kinds_of(other)[:1]


def _not_for_mending(case: Case, crash: Crash) -> None:
    reason = read_gate.judge(crash, []).reason if crash.cause != "code" else 'heal is "off"'
    case.update(gate=Gate(False, reason))
    if case.incident.state != "needs-human":
        retried = "" if case.spec.runs_once else ". mendd keeps restarting it, and patches nothing"
        case.escalate(reason.rstrip(".") + retried)
