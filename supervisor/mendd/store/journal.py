"""Incidents and attempts in the store. Every change is committed before the call returns."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from mendd.errors import MenddError
from mendd.store.database import Store
from mendd.store.incident import BARRED, Attempt, Incident, Outcome, digest

DAY = 86400
_incident = msgspec.json.Decoder(Incident).decode
_attempt = msgspec.json.Decoder(Attempt).decode


def _doc(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _one_of(values: Sequence[object]) -> str:
    return f"IN ({', '.join('?' * len(values))})"


class Journal:
    def __init__(self, store: Store) -> None:
        self.store = store

    def open(self, incident: Incident) -> Incident:
        with self.store.transaction():
            id = self.store.value(
                "INSERT INTO incidents (service, fingerprint, state, doc) VALUES (?, ?, '', '')"
                " RETURNING id",
                incident.service,
                incident.crash.fingerprint,
            )
            return self._save(replace(incident, id=id))

    def update(self, id: int, **changes: Any) -> Incident:
        with self.store.transaction():
            old = self.incident(id)
            new = replace(old, **changes)
            return old if new == old else self._save(new)

    def count_crash(self, id: int) -> None:
        self.store.run(
            "INSERT INTO crash_days VALUES (?, ?, 1)"
            " ON CONFLICT (incident, day) DO UPDATE SET crashes = crashes + 1",
            id,
            int(time.time() // DAY),
        )

    def incident(self, id: int) -> Incident:
        doc = (
            self.store.value("SELECT doc FROM incidents WHERE id = ?", id)
            if abs(id) < 2**63
            else None
        )
        if doc is None:
            raise MenddError(f"There is no incident {id}. `mendd incidents` lists them.")
        return _incident(doc)

    def incidents(self, *states: str, service: str | None = None) -> list[Incident]:
        """Oldest first; in any state, if none is named."""
        conditions, values = ["1"], list(states)
        if states:
            conditions.append(f"state {_one_of(states)}")
        if service is not None:
            conditions.append("service = ?")
            values.append(service)
        query = f"SELECT doc FROM incidents WHERE {' AND '.join(conditions)} ORDER BY id"
        return [_incident(doc) for (doc,) in self.store.rows(query, *values)]

    def ids(self, *states: str, limit: int | None = None) -> list[int]:
        """Of the newest incidents, oldest first."""
        condition = f"state {_one_of(states)}" if states else "1"
        query = f"SELECT id FROM incidents WHERE {condition} ORDER BY id DESC LIMIT ?"
        rows = self.store.rows(query, *states, -1 if limit is None else limit)
        return [id for (id,) in reversed(rows)]

    def latest(self, service: str, fingerprint: str) -> Incident | None:
        doc = self.store.value(
            "SELECT doc FROM incidents WHERE service = ? AND fingerprint = ?"
            " ORDER BY id DESC LIMIT 1",
            service,
            fingerprint,
        )
        return _incident(doc) if doc else None

    def tally(self) -> dict[str, int]:
        return dict(self.store.rows("SELECT state, count(*) FROM incidents GROUP BY state"))

    def add(self, attempt: Attempt) -> Attempt:
        with self.store.transaction():
            query = "SELECT count(*) + 1 FROM attempts WHERE incident = ?"
            return self._put(replace(attempt, number=self.store.value(query, attempt.incident)))

    def revise(self, attempt: Attempt, **changes: Any) -> Attempt:
        with self.store.transaction():
            return self._put(replace(self.reread(attempt), **changes))

    def reread(self, attempt: Attempt) -> Attempt:
        return self._attempts("incident = ? AND number = ?", attempt.incident, attempt.number)[0]

    def attempts(self, incident: int, *outcomes: Outcome) -> list[Attempt]:
        found = self._attempts("incident = ?", incident)
        return [attempt for attempt in found if not outcomes or attempt.outcome in outcomes]

    def with_outcome(self, *outcomes: Outcome) -> list[Attempt]:
        return self._attempts(f"outcome {_one_of(outcomes)}", *outcomes)

    def kept_for(self, service: str) -> list[Attempt]:
        condition = "outcome = 'kept' AND incident IN (SELECT id FROM incidents WHERE service = ?)"
        return self._attempts(condition, service)

    def exposed(self) -> list[Attempt]:
        return self._attempts("exposed")

    def barred(self, attempt: Attempt) -> Attempt | None:
        """An earlier attempt, in any incident, at which this very patch failed."""
        found = self._attempts(f"patch = ? AND outcome {_one_of(BARRED)}", attempt.patch, *BARRED)
        return found[-1] if found else None

    def keep_blob(self, data: bytes) -> str:
        self.store.run("INSERT OR IGNORE INTO blobs VALUES (?, ?)", key := digest(data), data)
        return key

    def blob(self, key: str) -> bytes:
        data: bytes | None = self.store.value("SELECT data FROM blobs WHERE digest = ?", key)
        if data is None:
            raise MenddError("The file's contents from that time are no longer kept.")
        return data

    def _save(self, incident: Incident) -> Incident:
        self.store.run(
            "UPDATE incidents SET state = ?, fingerprint = ?, doc = ? WHERE id = ?",
            *(incident.state, incident.crash.fingerprint, _doc(incident), incident.id),
        )
        return incident

    def _put(self, attempt: Attempt) -> Attempt:
        self.store.run(
            "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?)",
            *(attempt.incident, attempt.number, attempt.patch),
            *(attempt.outcome, attempt.exposed, _doc(attempt)),
        )
        return attempt

    def _attempts(self, condition: str, *values: object) -> list[Attempt]:
        query = f"SELECT doc FROM attempts WHERE {condition} ORDER BY incident, number"
        return [_attempt(doc) for (doc,) in self.store.rows(query, *values)]
