"""Filing a crash: a new incident, a repeat of one, or the return of one that seemed mended."""

import time
from typing import Any, NamedTuple

from mendd.base.redact import redact
from mendd.base.text import plain
from mendd.crash.model import Crash
from mendd.heal import outcomes, read_gate, relapse, scene
from mendd.heal.desk import Case, Desk, launch_of, tree_of
from mendd.process.keeper_client import Report
from mendd.process.lifecycle import Exit
from mendd.process.unit import Unit
from mendd.store.incident import OPEN, Gate, Incident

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
        incident = _withdraw_wrong_fix(desk, seen, facts) or _repeated(desk, seen, facts)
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
    if case.is_open and not seen.mendable and case.incident.crash == seen.crash:
        _not_for_mending(case, seen.crash)
    return case, news and seen.mendable and case.is_open


def _facts(desk: Desk, seen: Sighting) -> dict[str, Any]:
    """What an incident records of its latest crash."""
    tree, secrets = tree_of(seen.unit.spec), desk.secrets(seen.unit.spec)
    found = scene.survey(seen.crash, tree, desk.home, secrets) if seen.mendable else scene.Scene({})
    files = [*found.files, seen.crash.file] if seen.mendable and seen.crash.file else []
    began = seen.last.at - seen.last.lasted
    now, earlier = {file: tree.digest(file) for file in files}, desk.crashed_in.get(seen.unit.name)
    desk.crashed_in[seen.unit.name] = now
    # Touched but the same as at the last crash, as by a `chmod` in the command, is no change.
    if now != earlier and any(now[file] and tree.changed_since(file, began) for file in now):
        found = scene.Scene({}, _OUTDATED)
    output = redact(plain(seen.output[-2 * _OUTPUT_KEPT :].decode(errors="replace")), secrets)
    return {
        "unit": seen.unit.name,
        "root": tree.root,
        "crash": seen.crash,
        "output": output[-_OUTPUT_KEPT:],
        "lasted": seen.last.lasted,
        "launch": launch_of(seen.unit.spec),
        "held_since": False,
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
    if incident is None or incident.state in OPEN:
        return incident
    if incident.resolution == "dismissed":  # That holds for as long as the code is the same.
        return incident if outdated or incident.sources == facts["sources"] else None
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


def _withdraw_wrong_fix(desk: Desk, seen: Sighting, facts: dict[str, Any]) -> Incident | None:
    """If this crash condemns a kept fix, its incident is opened again."""
    for kept in reversed(desk.journal.kept_for(seen.unit.spec.name)):
        case, why = Case(desk, desk.journal.incident(kept.incident)), ""
        if relapse.ended_its_trial_run(desk, kept, seen.unit, seen.last):
            why = f"the run on trial failed after its window: {seen.crash.headline}"
        elif seen.mendable and kept.root == facts["root"]:
            why = relapse.against(case, kept, seen.crash, facts["sources"])
        if why:
            outcomes.withdraw(case, kept, "withdrawn", why, "mendd")
            case.tell("rolled-back", why, f"incidents {case.id}", about="withdrawn")
            if kept.drafter != "person":  # A crash in a person's code is an incident as usual.
                return case.incident
    return None


def _not_for_mending(case: Case, crash: Crash) -> None:
    reason = read_gate.judge(crash, []).reason if crash.cause != "code" else 'heal is "off"'
    case.update(gate=Gate(False, reason))
    if case.incident.state != "needs-human":
        retried = "" if case.spec.runs_once else ". mendd keeps restarting it, and patches nothing"
        case.escalate(reason.rstrip(".") + retried)
