"""Changes to files, from watchdog's threads to the event loop, once a burst has settled.

The kernel watches a folder, but people mean a path. So each path is followed through its links,
every step of the way is guarded, and it is followed anew when a step is replaced.
"""

import asyncio
import collections
import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from mendd.config.load import signature

_NAMES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]
# One filter for every watch: a second watch on a folder replaces the first one's in the kernel.
_ALL = [*_NAMES, events.FileModifiedEvent, events.EventsLostEvent]
_MOST_PATHS = 1000  # remembered from one burst
_MOST_LINKS = 200  # followed from one path
_FOLLOW_AGAIN = 0.1  # seconds, in which all who shared a replaced folder's watch let go of it


class Changes:
    """Calls `report` with the wanted paths that changed, after `quiet` seconds without more.

    `wanted` is also called in other threads. Links are looked for in the folders that `enters`
    accepts. `failed` hears of a watch that was lost and could not be set up again.
    """

    def __init__(
        self,
        wanted: Callable[[str], bool],
        report: Callable[[list[str]], None],
        quiet: float,
        enters: Callable[[str], bool] = lambda folder: True,
        failed: Callable[[OSError], None] = lambda error: None,
    ) -> None:
        self._report, self._quiet = report, quiet
        self.loop = asyncio.get_running_loop()
        self.wanted, self.enters, self.failed = wanted, enters, failed
        self._followed: dict[tuple[str, bool], _Followed] = {}
        self._paths: dict[str, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def watch(self, path: str, *, recursive: bool) -> None:
        """A folder or a file, which need not exist yet. Raises OSError at the system's limit."""
        if (path, recursive) not in self._followed:
            self._followed[path, recursive] = _Followed(path, recursive, self)

    def unwatch(self, path: str) -> None:
        for recursive in (False, True):
            if followed := self._followed.pop((path, recursive), None):
                followed.close()

    def close(self) -> None:
        for path, _ in list(self._followed):
            self.unwatch(path)
        if self._timer:
            self._timer.cancel()

    def note(self, path: str) -> None:
        if len(self._paths) < _MOST_PATHS:
            self._paths[path] = None
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(self._quiet, self._settled)

    def _settled(self) -> None:
        paths, self._paths = list(self._paths), {}
        if self._followed:
            self._report(paths)


class _Followed(events.FileSystemEventHandler):
    """One watched path, and all that its links lead to."""

    def __init__(self, path: str, recursive: bool, owner: Changes) -> None:
        self._path, self._recursive, self._owner = path, recursive, owner
        self._watches: set[ObservedWatch] = set()
        self._names: dict[str, str] = {}  # of the real places, as seen through `path`
        self._steps: set[str] = set()  # the entries on the way to those
        self._due: asyncio.TimerHandle | None = None
        self._closed = False
        self._files = self._follow()

    def close(self) -> None:
        self._closed = True
        self._let_go()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        """In watchdog's thread."""
        with contextlib.suppress(RuntimeError):  # the loop has closed
            soon = self._owner.loop.call_soon_threadsafe
            for real in filter(None, map(os.fsdecode, (event.dest_path, event.src_path))):
                path = self._name_of(real)
                rerouted = type(event) in _NAMES and (
                    real in self._steps or (path and os.path.islink(real) and self._counts(path))
                )
                if rerouted or isinstance(event, events.EventsLostEvent):
                    soon(self._disturbed)
                elif path and not event.is_directory and self._owner.wanted(path):
                    soon(self._changed, path)

    def _name_of(self, real: str) -> str | None:
        names, place = self._names, real
        while place not in names and place != "/":
            place = os.path.dirname(place)
        return names[place] + real[len(place) :] if place in names else None

    def _counts(self, path: str) -> bool:
        if os.path.isdir(path):
            return self._recursive and self._owner.enters(path)
        return self._owner.wanted(path)

    def _changed(self, path: str) -> None:
        self._files[path] = signature(path)
        if not self._files[path]:
            del self._files[path]
        self._owner.note(path)

    def _disturbed(self) -> None:
        self._let_go()
        self._due = self._due or self._owner.loop.call_later(_FOLLOW_AGAIN, self._follow_again)

    def _follow_again(self) -> None:
        """What went unheard meanwhile is found by comparing the files with what they were."""
        self._due, before = None, self._files
        try:
            self._files = before if self._closed else self._follow()
        except OSError as error:
            self._owner.failed(error)
        for path, _ in sorted(before.items() ^ self._files.items()):
            self._owner.note(path)

    def _follow(self) -> dict[str, tuple[int, ...]]:
        """Set up the watches, and return the signatures of the wanted files."""
        self._names, self._steps = {}, set()
        places, files = [self._path], dict[str, tuple[int, ...]]()
        try:
            for place in places:
                for path in self._entries(place) if self._reach(place) else ():
                    if path != place and os.path.islink(path) and len(places) <= _MOST_LINKS:
                        places.append(path)
                        files[path] = (hash(os.path.realpath(path)),)  # It may lead within.
                    elif not os.path.isdir(path) and (found := signature(path)):
                        files[path] = found
        except OSError:
            self._let_go()
            raise
        return files

    def _reach(self, place: str) -> bool:
        """Watch what `place` leads to, and the way there. False if that is watched already."""
        for step in _way(place):
            if step not in self._steps:
                self._steps.add(step)
                with contextlib.suppress(PermissionError):
                    self._take(os.path.dirname(step), False)
        real = os.path.realpath(place)
        if self._recursive and (seen := self._name_of(real)) and self._counts(seen):
            return False
        self._names[real] = place
        is_folder = os.path.isdir(real)
        self._take(real if is_folder else os.path.dirname(real), is_folder and self._recursive)
        return True

    def _entries(self, place: str) -> Iterator[str]:
        if not os.path.isdir(place):
            yield from filter(self._counts, [place])
        for folder, folders, files in os.walk(place):
            folders[:] = [name for name in folders if self._counts(f"{folder}/{name}")]
            yield from (f"{folder}/{name}" for name in folders)
            yield from filter(self._owner.wanted, (f"{folder}/{name}" for name in files))

    def _take(self, folder: str, recursive: bool) -> None:
        if not _observer.is_alive():
            _observer.start()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # A step is guarded.
            if os.path.isdir(folder):
                watch = _observer.schedule(self, folder, recursive=recursive, event_filter=_ALL)
                _users[watch] += watch not in self._watches
                self._watches.add(watch)

    def _let_go(self) -> None:
        while self._watches:
            _users[watch := self._watches.pop()] -= 1
            with contextlib.suppress(KeyError):
                _observer.remove_handler_for_watch(self, watch)
            if not _users[watch]:
                del _users[watch]
                with contextlib.suppress(KeyError):
                    _observer.unschedule(watch)


def _way(path: str) -> Iterator[str]:
    """Each entry that, if it were replaced, would make `path` lead elsewhere."""
    paths = [Path(path)]
    for each in paths:
        for part in (*reversed(each.parents[:-1]), each):
            folder = os.path.realpath(part.parent)
            step = os.path.join(folder, part.name)
            with contextlib.suppress(OSError):
                if os.path.islink(step) and len(paths) < _MOST_LINKS:
                    target = Path(folder, os.readlink(step))
                    paths += [target] * (target not in paths)
                elif os.stat(folder).st_mode & stat.S_ISVTX and part != each and part.is_dir():
                    continue  # Guarding a folder such as /tmp would mean hearing all its traffic.
            yield step


_observer = Observer()
_users = collections.Counter[ObservedWatch]()  # Those who watch one folder share a thread.
