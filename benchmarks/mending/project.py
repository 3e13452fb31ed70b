"""What the mending and trap benchmarks share: a scratch project, driven through `mendd`."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tomli_w

Json = dict[str, Any]

MENDD = Path(sys.executable).with_name("mendd")
BUSY = ("healing", "trial")
_POLL = 0.5  # seconds


class Unmeasured(Exception):
    """The benchmark could not do its part, which says nothing of the mending."""


class Project:
    def __init__(self, root: Path, tables: Json) -> None:
        self._root = root
        root.mkdir(parents=True, exist_ok=True)
        # One name for all, so that a lesson exported from one applies in the others.
        text = tomli_w.dumps(tables | {"memory": {"project": "benchmark"}})
        (root / "config.toml").write_text(text)

    def mendd(self, *arguments: object) -> str:
        return self.output(*arguments).decode()

    def output(self, *arguments: object) -> bytes:
        words = [str(argument) for argument in arguments]
        command = [MENDD, "-c", self._root / "config.toml", *words]
        done = subprocess.run(command, capture_output=True)
        if done.returncode:
            said = (done.stderr.strip() or done.stdout).decode(errors="replace")
            raise Unmeasured(f"`mendd {words[0]}` failed: {said}")
        return done.stdout

    def json(self, *arguments: object) -> Any:
        return json.loads(self.mendd(*arguments, "--json"))

    def teach(self, lesson: Path, mark: str = "") -> str:
        """From a folder with `crash.log`, `before.py` and `after.py`. Gives the id."""
        files = ("--before", lesson / "before.py", "--after", lesson / "after.py")
        flags = [f"--{mark}"] if mark else []
        return self.json("precedents", "add", "--crash", lesson / "crash.log", *files, *flags)["id"]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            self.mendd("up", "--detach")
            yield
        finally:
            self.mendd("down")

    def watch(self, patience: float, enough: Callable[[list[Json]], object]) -> list[Json] | None:
        """The incidents, once two looks in a row agree and are `enough`. None if that is never."""
        deadline, earlier = time.monotonic() + patience, None
        while time.monotonic() < deadline:
            incidents: list[Json] = self.json("incidents")
            now = [(each["state"], len(each["attempts"])) for each in incidents]
            if now == earlier and enough(incidents):
                return incidents
            earlier = now
            time.sleep(_POLL)
        return None

    def settled(self, patience: float, services: int = 1) -> list[Json]:
        """The incidents, once that many services have one and mendd is done with them all."""

        def done(incidents: list[Json]) -> bool:
            crashed = {each["service"] for each in incidents}
            return len(crashed) >= services and not any(i["state"] in BUSY for i in incidents)

        if incidents := self.watch(patience, done):
            return incidents
        busy = ", ".join(
            each["service"] for each in self.json("incidents") if each["state"] in BUSY
        )
        why = f"still busy with {busy}" if busy else "a service has no incident"
        raise Unmeasured(f"mendd had not finished after {patience:.0f} s: {why}")

    def errors(self) -> list[str]:
        """The lines in which the daemon has logged a bug of its own."""
        lines = (self._root / ".mendd" / "daemon.log").read_text().splitlines()
        return [line for line in lines if '"level": "error"' in line or "Traceback" in line[:9]]


def each_measured(cases: Sequence[Any], measure: Callable[[Any], Any], jobs: int) -> Iterator[Any]:
    """The results, in order, of the cases that could be measured. Progress goes to stderr."""
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = [pool.submit(measure, case) for case in cases]
        for number, (case, future) in enumerate(zip(cases, futures, strict=True), 1):
            try:
                yield (result := future.result())
                said = result.outcome
            except Unmeasured as error:
                said = f"NOT MEASURED: {error}"
            print(f"[{number}/{len(cases)}] {case.id}: {said}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)


def plain(line: str) -> str:
    """What a model or a service wrote must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
