"""When a service that keeps crashing in the same way is left to wait for a person."""

from collections.abc import Callable, Iterable

from mendd.heal.intake import Sighting
from mendd.process.unit import Unit
from mendd.store.feed import Feed

_IN_A_ROW = 3  # unless `give_up_after` is set


class Parking:
    def __init__(self, feed: Feed, on_unmended: Callable[[Unit], None]) -> None:
        self._feed, self._on_unmended = feed, on_unmended
        self._streaks: dict[Unit, tuple[str, int]] = {}  # a fingerprint, and its runs in a row
        self._failed: set[Unit] = set()

    def note(self, seen: Sighting, *, was_ready: bool) -> None:
        """A run that became ready can serve, so it counts only where `give_up_after` is set."""
        unit, fingerprint = seen.unit, seen.crash.fingerprint
        last, runs = self._streaks.get(unit, (fingerprint, _IN_A_ROW * unit.state.parked))
        runs = min(runs + 1 if last == fingerprint else 1, unit.state.failures)
        counts = seen.mendable and not (was_ready and unit.spec.give_up_after is None)
        self._streaks[unit] = fingerprint, runs if counts else 0
        self._failed.add(unit)
        if counts and (limit := unit.spec.give_up_after) and runs >= limit:
            unit.send("linger")  # It is parked only once no fix is under way, which takes a moment.

    def forget(self, units: Iterable[Unit]) -> None:
        for unit in units:
            self._streaks.pop(unit, None)
            self._failed.discard(unit)

    def settle(self, units: Iterable[Unit]) -> None:
        """Call it when no fix for their service is under way."""
        for unit in units:
            runs, spec, state = self._streaks.get(unit, ("", 0))[1], unit.spec, unit.state
            idle = state.phase in ("backoff", "waiting") and state.failures
            if idle and runs >= (spec.give_up_after or _IN_A_ROW) and spec.heal != "off":
                unit.send("park")
                if not state.parked:
                    how = "not restarted" if spec.give_up_after else "tried only once a minute"
                    text = f"{how}: the same crash ended {runs} runs in a row"
                    self._feed.add("parked", text, unit.name)
            if unit in self._failed:
                self._failed.remove(unit)
                self._on_unmended(unit)


def is_parked(unit: Unit) -> bool:
    return unit.state.shown == "failed" and not unit.spec.runs_once


def wake(units: Iterable[Unit]) -> None:
    for unit in filter(is_parked, units):
        unit.send("start")
