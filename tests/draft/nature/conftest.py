"""Small programs, written as diffs, that really crash."""

import subprocess
import sys
from functools import cache

import pytest

from mendd.crash.read import read_crash
from mendd.draft.nature import nature_of
from mendd.draft.types import Draft
from mendd.lessons.lesson import make_precedent

# What the programs call: a library from which some names have gone.
ACME = """
class Client:
    def fetch(self, *keys): return 1
    def is_open(self): return True
    name = "a"
class Socket:
    def fetch(self, *keys): return 2
def load(*values, source=None, strict=False): return 1
def dump(*values, source=None): return 1
def total(*values): return 1
"""


class Judge:
    def __init__(self, root):
        self.root = root
        (root / "acme.py").write_text(ACME)
        self.crash = cache(self._crash)

    def _crash(self, text):
        (self.root / "app.py").write_text(text)
        command = [sys.executable, "-B", "-S", "-W", "ignore", "app.py"]
        done = subprocess.run(command, cwd=self.root, capture_output=True, timeout=60)
        assert done.returncode, f"it does not crash:\n{text}"
        return read_crash(done.stderr, root=self.root, exit_status=done.returncode)

    def sides(self, marked):
        """Lines are parted by ` | `, and start with `-` or `+` where the fix changes them."""
        lines = marked.split(" | ")
        return [
            "".join(f"{line.removeprefix(own)}\n" for line in lines if not line.startswith(other))
            for own, other in ("-+", "+-")
        ]

    def teach(self, marked, meaning="", condition=""):
        before, after = self.sides(marked)
        about = {
            "author": "a",
            "origin": "taught",
            "evidence": "",
            "scope": "fleet",
            "project": "",
            "service": "",
        }
        marks = {"meaning": meaning, "condition": condition}
        return make_precedent(self.crash(before), before, after, focus=False, **about, **marks)

    def __call__(self, marked, *precedents, others=(), drafter="model", doubt="", shapes=None):
        before, after = self.sides(marked)
        ids = tuple(each.id for each in precedents)
        draft = Draft(
            drafter=drafter, file="app.py", before=before, after=after, precedents=ids, doubt=doubt
        )
        return nature_of(draft, self.crash(before), [*precedents, *others], shapes)


@pytest.fixture(scope="session")
def judge(tmp_path_factory):
    return Judge(tmp_path_factory.mktemp("service").resolve())
