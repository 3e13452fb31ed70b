"""Changes to files, from watchdog's threads to the event loop, once a burst has settled."""

import asyncio
import contextlib
import os
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.DirMovedEvent,
    events.DirCreatedEvent,
]
_MOST_PATHS = 1000  # remembered from one burst


class Changes(events.FileSystemEventHandler):
    """Calls `report` with the wanted paths that changed, after `quiet` seconds without more."""

    def __init__(
        self, wanted: Callable[[str], bool], report: Callable[[list[str]], None], quiet: float
    ) -> None:
        self._wanted, self._report, self._quiet = wanted, report, quiet
        self._loop = asyncio.get_running_loop()
        self._paths: dict[str, None] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._watches: list[ObservedWatch] = []
        self._closed = False

    def watch(self, folder: str, *, recursive: bool) -> None:
        """Raises OSError if the folder is missing or the system's limit on watches is reached."""
        if not _observer.is_alive():
            _observer.start()
        watch = _observer.schedule(self, folder, recursive=recursive, event_filter=_CHANGES)
        if watch not in self._watches:
            self._watches.append(watch)
            _users[watch] = _users.get(watch, 0) + 1

    def close(self) -> None:
        self._closed = True
        for watch in self._watches:
            _users[watch] -= 1
            with contextlib.suppress(KeyError):
                _observer.remove_handler_for_watch(self, watch)
                if not _users[watch]:
                    del _users[watch]
                    _observer.unschedule(watch)
        self._watches.clear()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in map(os.fsdecode, (event.dest_path, event.src_path)):
            if path and not event.is_directory and self._wanted(path):
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._note, path)

    def _note(self, path: str) -> None:
        if len(self._paths) < _MOST_PATHS:
            self._paths[path] = None
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(self._quiet, self._settled)

    def _settled(self) -> None:
        paths, self._paths = list(self._paths), {}
        if not self._closed:
            self._report(paths)


_observer = Observer()
_users: dict[ObservedWatch, int] = {}  # Services in one folder share its inotify instance.
