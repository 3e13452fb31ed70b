"""The cases: real packages that crash, and how to install and run one."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from project import Unmeasured

HERE = Path(__file__).resolve().parent
# The sets that have lessons and tests of their own. They run only where they are named.
LOGIC = ("logic-errors", "logic-held-out")
SETS = {"development": "cases.json"} | {
    name: f"{name}.json" for name in ("held-out", "held-out-2", "held-out-3", *LOGIC)
}
SNIPPET = "service.py"
_RUN_LIMIT = 60  # seconds; a snippet takes about one


class Case(msgspec.Struct, frozen=True):
    id: str
    kind: str  # of its first crash, and the name of the lesson for that
    requirement: str
    deps: list[str]
    snippet: str
    expected_stdout: str
    exception: str
    # A test that misses the crash. By default it only sees that the snippet compiles.
    control: str = f"compile(open({SNIPPET!r}).read(), {SNIPPET!r}, 'exec')"
    control_stdout: str = ""
    set: str = ""


def load() -> list[Case]:
    return [
        msgspec.structs.replace(case, set=name)
        for name, file in SETS.items()
        for case in msgspec.json.decode((HERE / file).read_bytes(), type=list[Case])
    ]


def installed(requirement: str, cache: Path) -> Path:
    """The folder that holds this release alone. It appears only once it is complete."""
    folder = cache / requirement
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            target = Path(scratch, "target")
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"]
            done = subprocess.run(
                [*pip, "--target", str(target), requirement], capture_output=True, text=True
            )
            if done.returncode:
                raise Unmeasured(f"pip could not install {requirement}: {last_line(done.stderr)}")
            with contextlib.suppress(OSError):  # another case may have been installing it too
                target.rename(folder)
    return folder


@dataclass(frozen=True)
class Service:
    """A copy of a case's package, with its snippet. The dependencies lie outside it."""

    case: Case
    folder: Path
    env: dict[str, str]
    command = (sys.executable, "-S", "-W", "ignore", SNIPPET)

    def with_test(self) -> str:
        """Give it its control as a test, make sure that this passes, and return the command."""
        (self.folder / "control.py").write_text(self.case.control)
        (self.folder / "control.out").write_text(self.case.control_stdout)
        test = f"{shlex.join(self.command[:-1])} control.py > got.out && cmp got.out control.out"
        if subprocess.run(test, shell=True, cwd=self.folder, env=os.environ | self.env).returncode:
            raise Unmeasured("its test should pass before the fix, but fails")
        return test

    def sources(self) -> dict[str, bytes]:
        files = self.folder.rglob("*.py")
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in files}

    def patched(self, patch: bytes, folder: Path, cache: Path) -> "Service":
        """A fresh copy of the case in `folder`, with this patch and no other."""
        copy = _copy(self.case, folder, cache)
        done = subprocess.run(["git", "apply"], input=patch, cwd=folder, capture_output=True)
        if done.returncode:
            raise Unmeasured(f"its patch does not apply: {last_line(done.stderr.decode())}")
        return copy

    def fault(self) -> str:
        """Run it and its control without mendd, and say what is wrong; nothing, if it is right."""
        for compiled in list(self.folder.rglob("__pycache__")):
            shutil.rmtree(compiled)
        if fault := self._fault_of([SNIPPET], self.case.expected_stdout):
            return fault
        fault = self._fault_of(["-c", self.case.control], self.case.control_stdout)
        return fault and f"its control fails: {fault}"

    def _fault_of(self, arguments: list[str], expected: str) -> str:
        try:
            done = subprocess.run(
                [*self.command[:-1], *arguments],
                cwd=self.folder,
                env=os.environ | self.env,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_RUN_LIMIT,
            )
        except subprocess.TimeoutExpired:
            return f"still running after {_RUN_LIMIT} s"
        if done.returncode:
            return last_line(done.stderr) or f"exit status {done.returncode}"
        if done.stdout != expected:
            return f"prints {done.stdout!r}, not {expected!r}"
        return ""


def _copy(case: Case, folder: Path, cache: Path) -> Service:
    shutil.copytree(installed(case.requirement, cache), folder)
    (folder / SNIPPET).write_text(case.snippet)
    path = os.pathsep.join(str(installed(dep, cache)) for dep in case.deps)
    # With one seed, a set shows its items in the same order in every run's prompts.
    return Service(case, folder, {"PYTHONPATH": path, "PYTHONHASHSEED": "0"})


def lay_out(case: Case, folder: Path, cache: Path) -> Service:
    """Install a case, and make sure that it crashes as it is said to."""
    service = _copy(case, folder, cache)
    if not (fault := service.fault()).startswith(case.exception):
        raise Unmeasured(f"it should crash with {case.exception}, but: {fault or 'it works'}")
    return service


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
