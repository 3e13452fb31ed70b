"""A scratch project with a memory of its own, driven through the installed `mendd` command."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from cases import LESSONS, Unmeasured

Json = dict[str, Any]

MENDD = Path(sys.executable).with_name("mendd")
_POLL = 0.5  # seconds


class Project:
    def __init__(self, root: Path, tables: Json) -> None:
        self._config = root / "config.toml"
        root.mkdir(parents=True, exist_ok=True)
        # One name for all, so that a lesson exported from one applies in the others.
        self._config.write_text(tomli_w.dumps(tables | {"memory": {"project": "benchmark"}}))

    def mendd(self, *arguments: object) -> str:
        words = [str(argument) for argument in arguments]
        done = subprocess.run([MENDD, "-c", self._config, *words], capture_output=True, text=True)
        if done.returncode:
            raise Unmeasured(f"`mendd {words[0]}` failed: {done.stderr.strip() or done.stdout}")
        return done.stdout

    def json(self, *arguments: object) -> Any:
        return json.loads(self.mendd(*arguments, "--json"))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            self.mendd("up", "--detach")
            yield
        finally:
            self.mendd("down")

    def settled(self, patience: float) -> list[Json]:
        """The incidents, once two looks in a row have found mendd done with them."""
        deadline, earlier = time.monotonic() + patience, None
        while time.monotonic() < deadline:
            incidents: list[Json] = self.json("incidents")
            now = [(each["state"], len(each["attempts"])) for each in incidents]
            if now and now == earlier and not any(s in ("healing", "trial") for s, _ in now):
                return incidents
            earlier = now
            time.sleep(_POLL)
        raise Unmeasured(f"mendd had not finished after {patience:.0f} s")


class Lessons:
    """Each lesson is taught once and exported, since a fresh memory imports them in one call."""

    def __init__(self, folder: Path) -> None:
        self.files: dict[str, Path] = {}  # by kind
        self.kinds: dict[str, str] = {}  # by precedent id
        for lesson in sorted(LESSONS.iterdir()):
            project = Project(folder / lesson.name, {})
            taught = project.json(
                *("precedents", "add", "--crash", lesson / "crash.log"),
                *("--before", lesson / "before.py", "--after", lesson / "after.py"),
            )
            self.kinds[taught["id"]] = lesson.name
            self.files[lesson.name] = folder / f"{lesson.name}.toml"
            self.files[lesson.name].write_text(project.mendd("precedents", "export"))
