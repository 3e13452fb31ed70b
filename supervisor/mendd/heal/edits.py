"""A person's edit to the code of an open incident: noticing it, and making it an attempt."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from mendd.base.redact import redact
from mendd.code import diffs, encoding
from mendd.code.syntax import parse
from mendd.heal.desk import Case, Desk, tree_of
from mendd.heal.trial import is_parked
from mendd.store.database import StoreError
from mendd.store.incident import OPEN, Attempt, Incident, Step, digest

if TYPE_CHECKING:
    from mendd.process.file_events import Changes

_QUIET = 0.5  # seconds without a write, before a file counts as saved
_QUIET_IF_CUT = 5  # the same, for one that has lost its end


class EditWatch:
    """Watches the files of open incidents, by folder, so that a save by rename is seen too."""

    def __init__(self, desk: Desk, changed: Callable[[int], None]) -> None:
        self._desk, self._changed = desk, changed
        self._incidents: dict[str, set[int]] = {}
        self._changes: Changes | None = None
        self._due: asyncio.TimerHandle | None = None
        self._closed = False

    def refresh(self) -> None:
        """Soon, so that a burst of crashes costs one look at the journal."""
        if not self._due and not self._closed:
            self._due = asyncio.get_running_loop().call_later(0.1, self._refresh)

    def _refresh(self) -> None:
        self._due = None
        wanted: dict[str, set[int]] = {}
        try:
            incidents = self._desk.journal.incidents(*OPEN) + self._dismissed_but_parked()
        except StoreError:
            return
        for incident in incidents:
            for file in incident.sources:
                wanted.setdefault(os.path.join(incident.root, file), set()).add(incident.id)
        if wanted == self._incidents:
            return
        old, self._changes, self._incidents = self._changes, None, wanted
        if wanted:
            self._watch()
        if old:
            old.close()
        self._report(list(wanted))  # A new watch has missed whatever came before it.

    def _dismissed_but_parked(self) -> list[Incident]:
        """An edit must still wake their services."""
        parked = {u.spec.name for u in self._desk.supervisor.units.values() if is_parked(u)}
        closed = (
            i for name in parked for i in self._desk.journal.incidents("closed", service=name)
        )
        return [incident for incident in closed if incident.resolution == "dismissed"]

    def close(self) -> None:
        self._incidents, self._closed = {}, True
        if self._due:
            self._due.cancel()
        if self._changes:
            self._changes.close()

    def _watch(self) -> None:
        from mendd.process.file_events import Changes

        self._changes = Changes(lambda path: path in self._incidents, self._report, _QUIET)
        for folder in {os.path.dirname(path) for path in self._incidents}:
            try:
                self._changes.watch(folder, recursive=False)
            except OSError as error:
                text = f"cannot watch {folder} ({error.strerror}); after an edit, run `mendd start`"
                self._desk.feed.add("problem", text)

    def _report(self, paths: list[str]) -> None:
        for id in sorted({id for path in paths for id in self._incidents.get(path, ())}):
            self._changed(id)


def edited_files(case: Case) -> dict[str, str | None]:
    """Those that no longer hold what crashed, with their digests."""
    tree = case.tree
    now = {file: tree.digest(file) for file in case.incident.sources}
    return {file: now[file] for file, was in case.incident.sources.items() if now[file] != was}


async def persons_attempt(case: Case) -> Attempt | None:
    """Their edit, if there is one, it is whole, and it has not been judged."""
    incident, saved = case.incident, await _saved(case)
    if tree_of(case.spec).root != incident.root:
        return None
    steps = tuple(
        Step(
            file=file,
            before=incident.sources[file],
            after=digest(data),
            crash=incident.crash,
            drafter="person",
        )
        for file, data in saved.items()
    )
    if not steps:
        return None
    diff = "".join(
        diffs.diff(step.file, case.desk.text(step.before), encoding.decode(saved[step.file]))
        for step in steps
    )
    attempt = Attempt(
        incident=case.id,
        at=time.time(),
        drafter="person",
        outcome="queued",
        root=incident.root,
        user=case.spec.user,
        steps=steps,
        diff=redact(diff, case.secrets),
    )
    for earlier in reversed(case.journal.attempts(case.id)):
        if (earlier.drafter, earlier.patch) == (
            "person",
            attempt.patch,
        ) and earlier.outcome != "stale":
            return earlier if earlier.outcome in ("queued", "interrupted") else None
    with case.journal.store.transaction():
        for data in saved.values():
            case.journal.keep_blob(data)
        attempt = case.journal.add(attempt)
        case.update(state="healing", reason="its code has been edited", request=None)
    by = f"by the fix for incident {incident.shares}" if incident.shares else "by a person"
    case.say("edited", f"{', '.join(saved)} was changed {by}")
    return attempt


async def _saved(case: Case) -> dict[str, bytes]:
    """The edited files, or nothing while one of them is missing, empty or does not parse."""
    while True:
        try:
            files = {file: case.tree.read(file) for file in edited_files(case)}
            texts = {file: encoding.decode(data) for file, data in files.items()}
        except (OSError, ValueError):
            return {}
        quiet = _QUIET
        for file, text in texts.items():
            if not text.strip() or (case.incident.crash.runtime == "python" and not parse(text)):
                return {}
            if _lost_its_end(case.desk.text(case.incident.sources[file]), text):
                quiet = _QUIET_IF_CUT
        since = time.monotonic() - quiet
        if case.incident.shares or not any(case.tree.changed_since(file, since) for file in files):
            return files
        await asyncio.sleep(0.1)


def _lost_its_end(before: str, after: str) -> bool:
    old, new = (diffs.lines_of(text.rstrip()) for text in (before, after))
    return len(new) < len(old) and old[-1].strip() not in after
