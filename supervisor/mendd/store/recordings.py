"""The table of recordings: one for each incident. They hold users' data, and stay on this host."""

import time
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from mendd.recorder.recording import Recording
from mendd.recorder.redaction import redact_recording
from mendd.store.database import Store

MOST_BYTES = 64 * 1024 * 1024  # in all; the oldest make room


def keep(store: Store, incident: int, recording: Recording, secrets: Sequence[str] = ()) -> None:
    """Redact it, and put it in the place of the incident's last. A bare count replaces nothing."""
    if recording.interpreter is None and get(store, incident):
        return
    doc = msgspec.json.encode(replace(redact_recording(recording, secrets), calls=b""))
    row = incident, time.time(), len(doc) + len(recording.calls), doc, recording.calls
    with store.transaction(durable=False):
        store.run("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?)", *row)
        excess = store.value("SELECT sum(size) FROM recordings") - MOST_BYTES
        while excess > 0:
            [(oldest, size)] = store.rows(
                "SELECT incident, size FROM recordings ORDER BY at LIMIT 1"
            )
            store.run("DELETE FROM recordings WHERE incident = ?", oldest)
            excess -= size


def get(store: Store, incident: int) -> Recording | None:
    for doc, calls in store.rows("SELECT doc, calls FROM recordings WHERE incident = ?", incident):
        return replace(msgspec.json.decode(doc, type=Recording), calls=calls)
    return None


def values(store: Store, incident: int) -> dict[str, str]:
    doc = store.value("SELECT doc FROM recordings WHERE incident = ?", incident)
    return msgspec.json.decode(doc, type=Recording).values if doc else {}


def expire(store: Store, before: float) -> None:
    store.run("DELETE FROM recordings WHERE at < ?", before)
