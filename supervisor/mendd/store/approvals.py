"""Standing approvals: the choices that a person has allowed a service with `approve --always`."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from mendd.store.database import Store


class Approval(Struct, frozen=True, kw_only=True):
    id: int = 0
    service: str
    change: str  # as in `Step`
    decides: str
    diff: str  # the one that the person saw
    by: str
    at: float
    incident: int


def grant(store: Store, approval: Approval) -> None:
    row = (approval.service, approval.change, msgspec.json.encode(approval))
    store.run("INSERT OR IGNORE INTO approvals (service, change, doc) VALUES (?, ?, ?)", *row)


def revoke(store: Store, service: str, change: str) -> None:
    store.run("DELETE FROM approvals WHERE service = ? AND change = ?", service, change)


def changes_approved(store: Store, service: str) -> set[str]:
    rows = store.rows("SELECT change FROM approvals WHERE service = ?", service)
    return {change for (change,) in rows}


def standing(store: Store) -> list[Approval]:
    rows = store.rows("SELECT id, doc FROM approvals ORDER BY id")
    return [replace(msgspec.json.decode(doc, type=Approval), id=id) for id, doc in rows]
