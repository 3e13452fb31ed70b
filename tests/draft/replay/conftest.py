"""Runs small programs, so that replay is given real tracebacks and judged by real output."""

import subprocess
import sys
from pathlib import Path

import pytest

from mendd.crash.read import read_crash
from mendd.draft.types import Site
from mendd.store.precedent import Precedent

LIBRARY = Path(__file__).with_name("library")


class Bench:
    def __init__(self, root):
        self.root = root
        self._taught = {}

    def run(self, files):
        """The output of app.py, and the site of its crash if it has one."""
        for name, text in files.items():
            (self.root / name).write_text(text, encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-B", "-S", "-W", "ignore", "app.py"],
            cwd=self.root,
            env={"PYTHONPATH": str(LIBRARY), "PYTHONUTF8": "1"},
            capture_output=True,
            timeout=60,
        )
        if done.returncode == 0:
            return done.stdout.decode(), None
        crash = read_crash(done.stderr, root=self.root, exit_status=done.returncode)
        frames = [frame for raised in (crash, *crash.chain) for frame in reversed(raised.frames)]
        sources = {frame.file: files[frame.file] for frame in frames if frame.own}
        return done.stdout.decode(), Site(crash=crash, sources=sources)

    def teach(self, marked):
        """A precedent from a program whose lines start with `-` or `+` where the fix changed it."""
        if marked not in self._taught:
            before, after = (_side(marked, other) for other in "+-")
            _, site = self.run({"app.py": before})
            assert site, "the lesson does not crash"
            self._taught[marked] = Precedent(
                id="p1", crash=site.crash, before=before, after=after, author="a", origin="taught"
            )
        return self._taught[marked]


def _side(marked, other):
    lines = (line for line in marked.splitlines(keepends=True) if not line.startswith(other))
    return "".join(line[1:] if line.startswith(("+", "-")) else line for line in lines)


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("service").resolve())
