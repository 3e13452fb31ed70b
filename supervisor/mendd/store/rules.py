"""What the store remembers about the rule files: their evidence, and which mendd wrote."""

from mendd.store.database import Store


class RuleRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    def evidence(self, incident: int, attempt: int, kept: bool) -> bytes | None:
        query = "SELECT doc FROM rule_evidence WHERE incident = ? AND attempt = ? AND kept = ?"
        doc: bytes | None = self._store.value(query, incident, attempt, kept)
        return doc

    def note_evidence(self, incident: int, attempt: int, kept: bool, doc: bytes) -> None:
        query = "INSERT OR REPLACE INTO rule_evidence VALUES (?, ?, ?, ?)"
        with self._store.transaction(durable=False):
            self._store.run(query, incident, attempt, kept, doc)

    def is_basis(self, digest: str) -> bool:
        """Whether the rule files were last made from the evidence with this digest."""
        return bool(self._store.value("SELECT 1 FROM rules_basis WHERE digest = ?", digest))

    def note_basis(self, digest: str) -> None:
        with self._store.transaction():
            self._store.run("DELETE FROM rules_basis")
            self._store.run("INSERT INTO rules_basis VALUES (?)", digest)

    def written(self) -> dict[str, str]:
        """By id, the digest of each rule file as mendd wrote it."""
        return dict(self._store.rows("SELECT id, digest FROM rules_written"))

    def note_written(self, id: str, digest: str) -> None:
        self._store.run("INSERT OR REPLACE INTO rules_written VALUES (?, ?)", id, digest)

    def forget_written(self, id: str) -> None:
        self._store.run("DELETE FROM rules_written WHERE id = ?", id)

    def mirrored(self) -> dict[str, str]:
        """By id, the text of each rule as it was last shared with the bank."""
        return dict(self._store.rows("SELECT id, text FROM mirrored WHERE kind = 'rule'"))
