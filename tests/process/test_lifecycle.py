"""The pure lifecycle, driven against a simulated keeper whose messages may be late."""

import collections
import itertools
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mendd.config.model import Check, Service
from mendd.process import lifecycle
from mendd.process.lifecycle import Exited, Started, State, Unhealthy, step

REQUESTS = typing.get_args(lifecycle.Request)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def service(**keys):
    return Service(name="app", command="app", cwd="/", **keys)


class World:
    """A daemon and a keeper, with a queue in each direction."""

    def __init__(self, spec):
        self.spec, self.state, self.now = spec, State(), 1.0
        self.orders, self.news = collections.deque(), collections.deque()
        self.began = None  # of the process that is really there
        self.told_to_stop = self.armed = False
        self.launches = 0

    def send(self, event):
        old = self.state
        self.state, effects = step(self.spec, old, event, self.now)
        if "spawn" in effects:
            assert self.state.wanted and not self.state.held
        self.orders.extend(effects)
        if effects == ("spawn",) or old.held != self.state.held:
            self.orders.append("disarm" if self.state.held or self.spec.runs_once else "arm")
        if isinstance(event, Exited) and event.status == -15:
            assert self.state.last.ending != "crashed", "our own stop was taken for a crash"
        if self.state.phase == "backoff" and not self.state.parked:
            assert self.state.deadline - self.now <= self.spec.backoff_max + 1e-6

    def obey(self):
        match self.orders.popleft() if self.orders else None:
            case "spawn":
                assert self.began is None, "a second copy"
                self.launch()
            case "terminate":
                self.told_to_stop = True
            case "arm" | "disarm" as order:
                self.armed = order == "arm"

    def hear(self):
        if self.news:
            self.send(self.news.popleft())

    def launch(self):
        self.began, self.told_to_stop, self.launches = self.now, False, self.launches + 1
        self.news.append(Started(pid=100 + self.launches))

    def exit(self, status, jitter=0.0):
        if self.began is None:
            return
        stable = self.now - self.began >= lifecycle.stable_after(self.spec)
        final = status == 0 and self.spec.restart != "always"
        respawned = self.armed and stable and not final and not self.told_to_stop
        self.news.append(Exited(status, respawned, jitter))
        self.began = None
        if respawned:
            self.launch()

    def wait(self, seconds):
        self.now += seconds
        self.send("timeout")

    def settle(self):
        while self.orders or self.news or (self.told_to_stop and self.began is not None):
            self.obey()
            self.hear()
            if self.told_to_stop:
                self.exit(-15)


specs = st.builds(
    service,
    restart=st.sampled_from(["on-failure", "always", "never"]),
    ready=st.sampled_from([None, Check(log="up")]),
    window=st.sampled_from([0, 1, 30]),
    backoff_max=st.sampled_from([0.1, 10]),
)
moves = st.sampled_from(
    [("send", event) for event in (*REQUESTS, "start", "restart", "ready", Unhealthy("ill"))]
    + [("obey",), ("hear",)] * 5
    + [("exit", 0), ("exit", 1), ("exit", 1, 1.0), ("settle",)]
    + [("wait", seconds) for seconds in (0.05, 2, 100)]
)
histories = st.lists(moves, min_size=30, max_size=80)


def play(spec, history):
    world = World(spec)
    for name, *arguments in history:
        getattr(world, name)(*arguments)
    return world


@seeded
@given(specs, histories)
def test_at_most_one_copy_runs_and_the_state_comes_to_name_it(spec, history):
    world = play(spec, history)
    world.settle()

    assert world.state.alive == (world.began is not None)
    assert world.state.pid == (100 + world.launches if world.state.alive else None)
    assert world.state.run == world.launches


@seeded
@given(specs, histories, histories)
def test_stop_is_final(spec, before, after):
    starts = [("send", request) for request in ("start", "restart", "enable")]
    world = play(spec, [*before, ("send", "stop"), *(m for m in after if m not in starts)])
    world.settle()

    assert (world.state.phase, world.began) == ("stopped", None)


def test_a_request_may_cross_the_keepers_own_restart_in_any_order():
    stable = [("send", "start"), ("settle",), ("wait", 100)]
    crossing = [("send", "stop"), ("send", "restart"), ("obey",), ("hear",), ("exit", 1)]
    for history in itertools.product(crossing, repeat=5):
        world = play(service(), [*stable, *history, ("settle",)])

        assert world.state.alive == (world.began is not None), history
        assert world.state.run == world.launches, history
        assert world.state.wanted or world.state.phase == "stopped", history


@seeded
@given(st.floats(1e-3, 1e3), st.floats(1e-3, 1e6), st.integers(1, 10**9), st.floats(0, 1))
def test_delays_grow_and_never_pass_the_cap(least, most, failures, jitter):
    spec = service(backoff_min=least, backoff_max=most)

    delay = lifecycle.delay(spec, failures, jitter)

    assert 0 < delay <= lifecycle.delay(spec, failures + 1, jitter) <= most


@pytest.mark.parametrize("phase", typing.get_args(lifecycle.Phase))
def test_every_event_is_defined_in_every_phase(phase):
    events = [*REQUESTS, "ready", "timeout", Started(7), Unhealthy("ill")]
    events += [Exited(0), Exited(1), Exited(1, respawned=True)]
    for event, wanted, held in itertools.product(events, (True, False), (True, False)):
        old = State(phase=phase, wanted=wanted, held=held, deadline=0)

        new, effects = step(service(), old, event, 100)

        assert new.phase in typing.get_args(lifecycle.Phase)
        if "spawn" in effects:
            assert new.phase == "starting" and (not old.alive or isinstance(event, Exited))
        if "terminate" in effects:
            assert old.alive and new.phase == "stopping"


@pytest.mark.parametrize("window", [0, 30])
def test_delays_double_and_a_stable_run_resets_them(window):
    world, delays = play(service(window=window, backoff_max=0.5), [("send", "start")]), []
    for lasts in (0, 0, 0, 0, 0, 60, 0):
        world.settle()
        world.wait(lasts)
        world.exit(1)
        world.settle()
        delays.append((world.state.deadline or world.now) - world.now)
        world.wait(delays[-1] + 1e-9)

    assert delays == pytest.approx([0.1, 0.2, 0.4, 0.5, 0.5, 0, 0.1])


@pytest.mark.parametrize(("waited", "launches"), [(4.9, 1), (5, 2)])
def test_a_service_that_lingers_is_started_again_unless_it_is_parked_in_time(waited, launches):
    crashed = [("send", "start"), ("settle",), ("exit", 1), ("settle",), ("send", "linger")]

    assert play(service(), [*crashed, ("wait", waited), ("settle",)]).launches == launches


def parked(spec):
    crashed = [("send", "start"), ("settle",), ("exit", 1), ("settle",)]
    return play(spec, [*crashed, ("send", "park")])


@pytest.mark.parametrize("ready", [None, Check(log="up")])
def test_a_parked_service_is_tried_each_minute_and_needs_a_person_throughout(ready):
    world = parked(service(ready=ready))
    a_try = [("wait", 59), ("send", "park"), ("wait", 1), ("settle",), ("exit", 1), ("settle",)]
    for name, *arguments in [*a_try, ("wait", 2), ("send", "park")] * 3:
        getattr(world, name)(*arguments)
        assert world.state.shown == "failed"

    assert (world.launches, world.state.phase) == (4, "failed")


@pytest.mark.parametrize(
    ("ready", "history", "shown"),
    [
        (Check(log="up"), [("send", "ready")], "running"),
        (None, [("wait", 29)], "failed"),
        (None, [("wait", 30)], "running"),
        (None, [("exit", 1), ("settle",), ("wait", 5), ("settle",)], "running"),  # not parked again
        (None, [("exit", 0), ("settle",)], "done"),
        (None, [("send", "start")], "running"),
        (None, [("send", "stop"), ("settle",)], "stopped"),
    ],
)
def test_what_ends_the_parking_of_a_service_that_is_being_tried(ready, history, shown):
    world = parked(service(ready=ready))
    for name, *arguments in [("wait", 60), ("settle",), *history]:
        getattr(world, name)(*arguments)

    assert world.state.shown == shown


def test_with_give_up_after_a_parked_service_waits_for_start():
    world = parked(service(give_up_after=1))
    world.wait(10**6)
    assert world.state.phase == "failed"

    world.send("start")
    assert world.state.shown == "starting"


@pytest.mark.parametrize(("lasts", "longest"), [(0, 1), (2, 0.1)])
def test_a_server_that_was_ready_comes_back_promptly_but_never_spins(lasts, longest):
    world = play(service(ready=Check(log="up")), [("send", "start")])
    for _ in range(12):
        for name, *arguments in [("settle",), ("send", "ready"), ("wait", lasts), ("exit", 1)]:
            getattr(world, name)(*arguments)
        world.settle()
        assert world.state.last.was_ready
        world.wait((wait := world.state.deadline - world.now) + 1e-9)

    assert wait == pytest.approx(longest)


@pytest.mark.parametrize(("ready", "ending"), [([], "crashed"), ([("send", "ready")], "succeeded")])
def test_exit_0_is_a_failure_until_it_has_been_ready(ready, ending):
    history = [("send", "start"), ("settle",), *ready, ("exit", 0), ("settle",)]

    last = play(service(ready=Check(log="up")), history).state.last

    assert (last.ending, last.was_ready) == (ending, bool(ready))
