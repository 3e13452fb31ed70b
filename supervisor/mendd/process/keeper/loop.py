"""The keeper's event loop. asyncio would double its memory."""

import heapq
import itertools
import selectors
import time
from collections.abc import Callable

Action = Callable[[], object]


class Timer:
    def __init__(self, action: Action) -> None:
        self.action: Action | None = action

    def cancel(self) -> None:
        self.action = None


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = itertools.count()

    def watch(self, fd: int, action: Action, *, writable: bool = False) -> None:
        """Call `action` when `fd` can be read or, if asked, written."""
        self.unwatch(fd)
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writable else 0)
        self._selector.register(fd, events, action)

    def unwatch(self, fd: int) -> None:
        if fd in self._selector.get_map():
            self._selector.unregister(fd)

    def later(self, delay: float, action: Action) -> Timer:
        timer = Timer(action)
        heapq.heappush(self._timers, (time.monotonic() + delay, next(self._order), timer))
        return timer

    def turn(self) -> None:
        """Sleep until something happens, and handle it."""
        while self._timers and self._timers[0][2].action is None:
            heapq.heappop(self._timers)
        wait = min(self._timers[0][0] - time.monotonic(), 86400) if self._timers else None
        for key, _ in self._selector.select(wait):
            if self._selector.get_map().get(key.fd) is key:  # not closed by an earlier action
                key.data()
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            if action := heapq.heappop(self._timers)[2].action:
                action()
