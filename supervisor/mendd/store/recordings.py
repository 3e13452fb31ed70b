"""The table of recordings: one for each incident. They hold users' data, and stay on this host."""

import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from mendd.recorder.recording import Recording
from mendd.recorder.redaction import redact_recording
from mendd.store.database import Store
from mendd.store.incident import OPEN
from mendd.store.journal import Journal


def keep(store: Store, incident: int, recording: Recording, secrets: Sequence[str] = ()) -> None:
    """Redact it, and put it in the place of the incident's last. A bare count replaces nothing."""
    if recording.interpreter is None and get(store, incident):
        return
    doc = msgspec.json.encode(replace(redact_recording(recording, secrets), calls=b""))
    row = incident, time.time(), len(doc) + len(recording.calls), doc, recording.calls
    with store.transaction(durable=False):
        store.run("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?)", *row)
        trim(store, store.most_recorded)


def size(store: Store) -> int:
    return int(store.value("SELECT total(size) FROM recordings"))


def trim(store: Store, most: int) -> None:
    """Drop the oldest until the rest fit in `most` bytes. Those of open incidents go last."""
    if (excess := size(store) - most) <= 0:
        return
    waiting = set(Journal(store).ids(*OPEN))
    rows = store.rows("SELECT incident, size FROM recordings ORDER BY at")
    with store.transaction(durable=False):
        for incident, its_size in sorted(rows, key=lambda row: row[0] in waiting):
            if excess > 0:
                store.run("DELETE FROM recordings WHERE incident = ?", incident)
                excess -= its_size


def get(store: Store, incident: int) -> Recording | None:
    for doc, calls in store.rows("SELECT doc, calls FROM recordings WHERE incident = ?", incident):
        return replace(msgspec.json.decode(doc, type=Recording), calls=calls)
    return None


def values(store: Store, incident: int) -> dict[str, str]:
    doc = store.value("SELECT doc FROM recordings WHERE incident = ?", incident)
    return msgspec.json.decode(doc, type=Recording).values if doc else {}


def expire(store: Store, before: float) -> None:
    store.run("DELETE FROM recordings WHERE at < ?", before)
