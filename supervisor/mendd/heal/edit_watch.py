"""Watching the files of the incidents that wait for a person."""

import asyncio
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from mendd.heal.edits import QUIET
from mendd.heal.files import copy_of
from mendd.store.database import StoreError
from mendd.store.incident import Incident

if TYPE_CHECKING:
    from mendd.process.file_events import Changes


class EditWatch:
    """It watches by folder, so that a save by rename is seen too."""

    def __init__(
        self,
        waiting: Callable[[], Iterable[Incident]],
        changed: Callable[[int], None],
        problem: Callable[[str], None],
    ) -> None:
        self._waiting, self._changed, self._problem = waiting, changed, problem
        self._incidents: dict[str, set[int]] = {}  # by path
        self._changes: Changes | None = None
        self._due: asyncio.TimerHandle | None = None
        self._closed = False

    @property
    def is_watching(self) -> bool:
        return bool(self._incidents)

    def refresh(self) -> None:
        """Soon, so that a burst of crashes costs one look at the journal."""
        if not self._due and not self._closed:
            self._due = asyncio.get_running_loop().call_later(0.1, self._refresh)

    def close(self) -> None:
        self._incidents, self._closed = {}, True
        if self._due:
            self._due.cancel()
        if self._changes:
            self._changes.close()

    def _refresh(self) -> None:
        self._due = None
        wanted: dict[str, set[int]] = {}
        try:
            for incident in self._waiting():
                for path in _paths(incident):
                    wanted.setdefault(path, set()).add(incident.id)
        except StoreError:
            return
        if wanted == self._incidents:
            return
        old, self._changes, self._incidents = self._changes, None, wanted
        if wanted:
            self._watch()
        if old:
            old.close()
        self._report(list(wanted))  # A new watch has missed what came before it.

    def _watch(self) -> None:
        from mendd.process.file_events import Changes

        self._changes = Changes(lambda path: path in self._incidents, self._report, QUIET)
        for folder in {os.path.dirname(path) for path in self._incidents}:
            try:
                self._changes.watch(folder, recursive=False)
            except OSError as error:
                self._problem(
                    f"cannot watch {folder} ({error.strerror}); after an edit, run `mendd start`"
                )

    def _report(self, paths: list[str]) -> None:
        for id in sorted({id for path in paths for id in self._incidents.get(path, ())}):
            self._changed(id)


def _paths(incident: Incident) -> Iterable[str]:
    """Its files, and the copies whose going shows that another mendd's trial is over."""
    for file in incident.sources:
        folder, name = os.path.split(path := os.path.join(incident.root, file))
        yield path
        yield from (os.path.join(folder, copy_of(name, each)) for each in incident.foreign[-1:])
