"""A service's lifecycle, as a pure function: `step(spec, state, event, now)`.

What the operator wants (`wanted`) is kept apart from what is so (`phase`). The keeper reports
each run's start and end in order, so a late exit can never be mistaken for a newer run's.

    stopped ─► waiting ─► starting ─► running ─► stopping ─► stopped
                  ▲           └──────────┴───────────┴─► done, failed
                  └────────────── backoff ◄──────────┘
"""

from typing import Literal, assert_never

from msgspec import Struct
from msgspec.structs import replace

from mendd.config.model import Service

Phase = Literal[
    "stopped", "waiting", "starting", "running", "stopping", "backoff", "done", "failed"
]


class Exit(Struct, frozen=True, kw_only=True):
    """How a run ended."""

    run: int
    status: int
    at: float
    lasted: float
    # asked: by a person, the schedule or a trial. unhealthy: mendd ended it, for `reason`.
    ending: Literal["succeeded", "crashed", "asked", "unhealthy"]
    reason: str = ""
    was_ready: bool = False  # it has a `ready` check, which this run passed


class State(Struct, frozen=True, kw_only=True):
    phase: Phase = "stopped"
    wanted: bool = False
    held: bool = False  # something forbids a start for now, such as a dependency
    again: bool = False  # while stopping: start once it has stopped
    run: int = 0  # counts the attempts to start
    pid: int | None = None
    began: float = 0
    deadline: float | None = None
    failures: int = 0  # runs in a row that ended within their window
    restarts: int = 0
    reason: str = ""  # why mendd is ending this run
    last: Exit | None = None

    @property
    def alive(self) -> bool:
        return self.phase in ("starting", "running", "stopping")


class Started(Struct, frozen=True):
    pid: int


class Exited(Struct, frozen=True):
    status: int
    respawned: bool = False  # the keeper, being armed, has already started the next run
    jitter: float = 0  # from 0 to 1; drawn by the caller, to keep `step` pure


class Unhealthy(Struct, frozen=True):
    reason: str


Request = Literal["start", "stop", "restart", "enable", "park", "hold", "release"]
Event = Request | Literal["ready", "timeout"] | Started | Exited | Unhealthy
Effect = Literal["spawn", "terminate"]
Result = tuple[State, tuple[Effect, ...]]


def step(spec: Service, state: State, event: Event, now: float) -> Result:
    match event:
        case Started(pid):
            up = state.phase == "starting" and spec.ready is None
            return replace(_running(state) if up else state, pid=pid, began=now), ()
        case Exited():
            return _exited(spec, state, event, now) if state.alive else (state, ())
        case Unhealthy(reason):
            return _terminate(state, reason)
        case "ready":
            return _running(state) if state.phase == "starting" else state, ()
        case "timeout":
            return _timeout(spec, state, now)
        case _:
            return _request(spec, state, event, now)


def _request(spec: Service, state: State, request: Request, now: float) -> Result:
    match request:
        case "start" if state.phase in ("starting", "running"):
            return state, ()
        case "start" | "restart" if state.alive:
            return _terminate(replace(state, wanted=True, again=True, failures=0, reason=""))
        case "start" | "restart":
            return _spawn(spec, replace(state, wanted=True, failures=0), now)
        case "stop" if state.alive:
            return _terminate(replace(state, wanted=False, again=False, reason=""))
        case "stop":
            return replace(state, phase="stopped", wanted=False, deadline=None), ()
        case "enable":  # for a scheduled job: run at the next slot, but not now
            return replace(state, wanted=True), ()
        case "park":  # give up restarting, until something starts it
            idle = state.phase in ("backoff", "waiting")
            return replace(state, phase="failed", deadline=None) if idle else state, ()
        case "hold" | "release":
            state = replace(state, held=request == "hold")
            return _spawn(spec, state, now) if state.phase == "waiting" else (state, ())
        case _:
            assert_never(request)


def _exited(spec: Service, state: State, event: Exited, now: float) -> Result:
    last = _how_it_ended(spec, state, event, now)
    stable = last.lasted >= stable_after(spec)
    failures = 0 if stable or last.ending == "asked" else state.failures + 1
    ended = replace(state, pid=None, deadline=None, last=last, failures=failures)
    if event.respawned:
        if state.phase == "stopping":  # Our stop crossed its restart, and will end the new run.
            return replace(ended, run=state.run + 1, began=now), ()
        return _starting(spec, replace(ended, restarts=state.restarts + 1), now), ()
    ended = replace(ended, again=False, reason="")
    if not state.wanted:
        return replace(ended, phase="stopped"), ()
    if state.again:
        return _spawn(spec, replace(ended, restarts=state.restarts + 1), now)
    if last.ending == "succeeded" and (spec.restart != "always" or spec.runs_once):
        return replace(ended, phase="done", failures=0), ()
    if spec.runs_once:
        return replace(ended, phase="stopped" if last.ending == "asked" else "failed"), ()
    if failures == 0:
        return _spawn(spec, replace(ended, restarts=state.restarts + 1), now)
    return replace(ended, phase="backoff", deadline=now + delay(spec, failures, event.jitter)), ()


def _how_it_ended(spec: Service, state: State, event: Exited, now: float) -> Exit:
    ending: Literal["succeeded", "crashed", "asked", "unhealthy"]
    if state.phase == "stopping":
        ending = "unhealthy" if state.reason else "asked"
    else:
        ending = "succeeded" if event.status in spec.success_codes else "crashed"
    lasted = max(now - state.began, 0) if state.pid else 0
    return Exit(
        run=state.run,
        status=event.status,
        at=now,
        lasted=lasted,
        ending=ending,
        reason=state.reason,
    )


def stable_after(spec: Service) -> float:
    """A run this long is restarted at once. Never 0, or an instant crash would spin."""
    return max(spec.window, min(spec.backoff_min, 1))


def delay(spec: Service, failures: int, jitter: float) -> float:
    """Doubles with each failure, less up to a quarter so that services fall out of step."""
    full = min(spec.backoff_min * 2.0 ** min(failures - 1, 60), spec.backoff_max)
    return full * (1 - jitter / 4)


def _timeout(spec: Service, state: State, now: float) -> Result:
    if state.deadline is None or now < state.deadline:
        return state, ()
    if state.phase == "backoff":
        return _spawn(spec, replace(state, restarts=state.restarts + 1), now)
    return _terminate(state, f"not ready within {spec.start_timeout:g} s")


def _spawn(spec: Service, state: State, now: float) -> Result:
    if state.held:
        return replace(state, phase="waiting", deadline=None), ()
    return _starting(spec, state, now), ("spawn",)


def _starting(spec: Service, state: State, now: float) -> State:
    deadline = now + spec.start_timeout if spec.ready else None
    return replace(state, phase="starting", run=state.run + 1, began=now, deadline=deadline)


def _running(state: State) -> State:
    return replace(state, phase="running", deadline=None)


def _terminate(state: State, reason: str = "") -> Result:
    if state.phase not in ("starting", "running"):
        return state, ()
    return replace(state, phase="stopping", deadline=None, reason=reason), ("terminate",)
