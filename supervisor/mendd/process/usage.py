"""CPU and memory of whole process trees. Measured only when someone asks."""

import contextlib
import os
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

import psutil

from mendd.base import linux

_FRESH = 0.5  # seconds for which a measurement is reused
_STALE = 120  # seconds after which an average says little about now
_GLANCE = 0.25  # seconds over which CPU is then measured instead


class Usage(NamedTuple):
    cpu: float  # percent of one core, since the last measurement or else the start
    memory: int  # resident bytes


class Tree(NamedTuple):
    pid: int
    began: float


class Meter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._processes: dict[int, psutil.Process] = {}
        self._last: dict[Tree, tuple[float, float, Usage | None]] = {}  # when, CPU time, result

    def measure(self, trees: Mapping[str, Tree], *, fresh: bool = False) -> dict[str, Usage]:
        """Blocks, so call it in a thread. Trees that are not named are forgotten.

        With `fresh`, it takes a moment to measure CPU now, rather than give a long average.
        """
        with self._lock:
            known, self._processes = self._processes, {}
            members = _members([tree.pid for tree in trees.values()])
            for pid in (pid for pids in members.values() for pid in pids):
                with contextlib.suppress(psutil.Error):
                    self._processes[pid] = known.get(pid) or psutil.Process(pid)
            since = {tree: self._last.get(tree, (tree.began,))[0] for tree in trees.values()}
            stale = [tree for tree in since if time.monotonic() - since[tree] > _STALE]
            if stale and fresh:
                for tree in stale:
                    self._last[tree] = *self._sample(tree, members[tree.pid])[:2], None
                time.sleep(_GLANCE)
            self._last = {tree: self._sample(tree, members[tree.pid]) for tree in trees.values()}
            return {name: usage for name, tree in trees.items() if (usage := self._last[tree][2])}

    def _sample(self, tree: Tree, pids: list[int]) -> tuple[float, float, Usage]:
        now = time.monotonic()
        then, spent_then, usage = self._last.get(tree, (tree.began, 0, None))
        if usage and now - then < _FRESH:
            return then, spent_then, usage
        spent, memory = 0.0, 0
        for pid in pids:
            with contextlib.suppress(psutil.Error, KeyError):
                spent += sum(self._processes[pid].cpu_times()[:4])  # with its reaped children
                memory += self._processes[pid].memory_info().rss
        cpu = max(spent - spent_then, 0) / max(now - then, _GLANCE)
        return now, spent, Usage(round(100 * cpu, 1), memory)


def exceeds(pid: int, others: list[int], limit: int) -> int | None:
    """The tree's memory, if over `limit`. Pages that its processes share are counted once."""
    processes, resident, proportional = [], 0, 0
    for member in _members([pid], others)[pid]:
        with contextlib.suppress(psutil.Error):
            processes.append(process := psutil.Process(member))
            resident += process.memory_info().rss
    if resident <= limit or len(processes) == 1 or not linux.ON_LINUX:
        return resident if resident > limit else None
    for process in processes:
        with contextlib.suppress(psutil.Error):
            try:
                proportional += process.memory_full_info().pss
            except psutil.AccessDenied:
                proportional += process.memory_info().rss
    return proportional if proportional > limit else None


def _members(roots: list[int], others: list[int] | None = None) -> dict[int, list[int]]:
    """Each root's tree, with the orphans that the keeper, our parent, has adopted from it."""
    if not linux.ON_LINUX:
        return {pid: [pid, *_portable_descendants(pid)] for pid in roots}
    orphans: dict[int | None, list[int]] = {}
    for pid in set(linux.children_of(os.getppid())) - {os.getpid(), *roots, *(others or ())}:
        orphans.setdefault(linux.mark_of(pid), []).append(pid)
    orphans.pop(None, None)
    adopted = {pid: orphans.get(linux.mark_of(pid), []) for pid in roots} if orphans else {}
    return {pid: linux.with_descendants([pid, *adopted.get(pid, ())]) for pid in roots}


def _portable_descendants(pid: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        return []
