"""Incidents and precedents as clients see them."""

import contextlib
import os
from pathlib import Path
from typing import Any

import msgspec

from mendd.base.redact import redact
from mendd.code import diffs
from mendd.errors import MenddError
from mendd.heal import backups
from mendd.heal.desk import Desk
from mendd.store import feed
from mendd.store.incident import Attempt, Incident
from mendd.store.precedent import Precedent

_PUBLIC = (
    *("id", "service", "state", "reason", "count", "crash", "resolution", "gate", "proven"),
    *("evidence", "root", "opened_at", "last_seen_at", "ended_at", "window_ends_at", "decisions"),
)
_AROUND = 5  # lines of source on each side of the failing one
_EVENTS = 200


def summary(desk: Desk, incident: Incident) -> dict[str, Any]:
    fields = {name: getattr(incident, name) for name in _PUBLIC}
    attempts = [_attempt(attempt) for attempt in desk.journal.attempts(incident.id)]
    return fields | {"headline": incident.crash.headline, "attempts": attempts}


def story(desk: Desk, incident: Incident) -> dict[str, Any]:
    attempts = desk.journal.attempts(incident.id)
    used = dict.fromkeys(
        [*(id for a in attempts for id in a.precedents), *incident.gate.precedents]
    )
    return summary(desk, incident) | {
        "source": _source(desk, incident),
        "output": incident.output,
        "precedents": [precedent(desk, found) for id in used if (found := desk.precedents.get(id))],
        "events": feed.history(desk.journal.store, _EVENTS, incident=incident.id),
        "actions": _actions(desk, incident, attempts),
    }


def precedent(desk: Desk, found: Precedent) -> dict[str, Any]:
    diff = diffs.diff(found.crash.file or "code", found.before, found.after)
    extra = {"headline": found.crash.headline, "diff": diff}
    return (
        msgspec.structs.asdict(found) | extra | {"retracted": desk.precedents.tombstone(found.id)}
    )


def patch(desk: Desk, incident: Incident, number: int | None) -> bytes:
    """Byte for byte, with paths from the top of the repository if there is one."""
    attempts = desk.journal.attempts(incident.id)
    kept = [attempt for attempt in attempts if attempt.outcome == "kept"]
    chosen = (
        (kept or attempts)[-1:] if number is None else [a for a in attempts if a.number == number]
    )
    if not chosen:
        raise MenddError(
            f"Incident {incident.id} has no such fix. See `mendd incidents {incident.id}`."
        )
    root = Path(chosen[0].root)
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    text = ""
    for file, digests in chosen[0].files.items():
        name = os.path.relpath(root / file, top)
        before, after = (desk.journal.blob(digest).decode("latin-1") for digest in digests)
        text += diffs.git_header(name) + diffs.diff(name, before, after)
    return text.encode("latin-1")


def _attempt(attempt: Attempt) -> dict[str, Any]:
    return {
        "number": attempt.number,
        "at": attempt.at,
        "drafter": attempt.drafter,
        "outcome": attempt.outcome,
        "reason": attempt.reason,
        "note": attempt.note,
        "precedents": attempt.precedents,
        "files": list(attempt.files),
        "diff": attempt.diff,
        "approved_by": attempt.approved_by,
        "learned": attempt.learned,
        "backup": backups.id_for(attempt)
        if attempt.trial and attempt.drafter != "person"
        else None,
    }


def _source(desk: Desk, incident: Incident) -> dict[str, Any] | None:
    file, line = incident.crash.file, incident.crash.line
    units = desk.supervisor.services.get(incident.service)
    with contextlib.suppress(MenddError):
        if file and line and file in incident.sources:
            text = redact(
                desk.text(incident.sources[file]), desk.secrets(units[0].spec) if units else ()
            )
            first = max(line - _AROUND, 1)
            lines = [
                each.rstrip("\n")[:500] for each in diffs.lines_of(text)[first - 1 : line + _AROUND]
            ]
            return {"file": file, "line": line, "first_line": first, "lines": lines}
    return None


def _actions(desk: Desk, incident: Incident, attempts: list[Attempt]) -> list[str]:
    """The decisions that make sense now, the most likely first."""
    edit = ["edit"] if incident.sources else []
    if any(attempt.outcome == "kept" for attempt in attempts):
        return ["undo"] if incident.proven else ["confirm", "undo"]
    if incident.state == "proposed":
        return ["approve", "reject", *edit, "dismiss"]
    if incident.state == "needs-human":
        again = ["approve"] if attempts and attempts[-1].outcome == "inconclusive" else []
        ask = ["ask-model"] if edit and desk.config.model and not again else []
        return [*again, *edit, *ask, "dismiss"]
    if incident.state == "closed":
        return []
    trying = any(
        a.outcome in ("trial", "queued", "interrupted") and a.drafter != "person" for a in attempts
    )
    return ["reject", "dismiss"] if trying else ["dismiss"]
