"""Which of a crash's files mendd may edit, and what they held when it happened."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

import mendd
from mendd.base.redact import redact
from mendd.code import diffs, encoding
from mendd.crash.model import Crash, Frame
from mendd.crash.read import read_crash
from mendd.crash.redaction import redact_crash
from mendd.heal import blame
from mendd.heal.files import Tree
from mendd.home import Home

MOST_FILES = 8
_INSTALLED = {"site-packages", "dist-packages", "node_modules", "__pypackages__"}
_TEST_FOLDERS = {"test", "tests", "__tests__"}
_TEST_FILES = ("test_*", "*_test.*", "*_tests.*", "test.*", "tests.py", "conftest.py")
_TEST_FILES_JS = ("*.test.*", "*.spec.*")


class Editable(NamedTuple):
    """The files of a crash that mendd may edit, or why there are none."""

    files: dict[str, bytes]  # the culprit first; empty if the culprit is off limits
    off_limits: str = ""


def crash_in(
    output: bytes, status: int | None, cwd: str, tree: Tree, secrets: Sequence[str]
) -> tuple[Crash, dict[str, str]]:
    """Read a crash, naming each of its own files by where it really is.

    With it come the names that it gave to those files through a link, and where each led.
    """
    if cwd != tree.root:  # reached through a link, as a `current` release is
        output = output.replace(os.fsencode(cwd) + b"/", os.fsencode(tree.root) + b"/")
    crash = read_crash(output, root=Path(tree.root), exit_status=status)
    named = {frame.file for frame in blame.own_frames(crash) if "\0" not in frame.file}
    real = {file: found for file in named if not (found := tree.resolve(file)).startswith("..")}

    def frames(stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
        return tuple(replace(f, file=real.get(f.file, f.file)) if f.own else f for f in stack)

    chain = tuple(replace(raised, frames=frames(raised.frames)) for raised in crash.chain)
    file = crash.file and real.get(crash.file, crash.file)
    crash = replace(crash, frames=frames(crash.frames), chain=chain, file=file)
    return redact_crash(crash, secrets), {name: to for name, to in real.items() if name != to}


def editable_files(
    crash: Crash,
    tree: Tree,
    home: Home,
    secrets: Sequence[str],
    patched: Mapping[str, bytes] | None = None,
) -> Editable:
    """`patched` stands in for files that a trial had changed when this crash happened."""
    frames = blame.own_frames(crash)
    files: dict[str, bytes] = {}
    for file in list(dict.fromkeys(filter(None, (crash.file, *(f.file for f in frames))))):
        try:
            data = read_editable(tree, file, home)
            data = (patched or {}).get(file, data)
            _compare(next((f for f in frames if f.file == file), None), data, secrets)
            files[file] = data
        except (OSError, ValueError) as error:
            if file == crash.file:
                why = getattr(error, "strerror", None) or error
                return Editable({}, f"mendd will not edit {file}: {why}")
        if len(files) == MOST_FILES:
            break
    return Editable(files if crash.file else {})


def read_editable(tree: Tree, file: str, home: Home) -> bytes:
    """Raises OSError or ValueError if mendd may not edit it."""
    _permit(tree, file, home)
    data = tree.read(file)
    tree.check_editable(file)
    return data


def _permit(tree: Tree, file: str, home: Home) -> None:
    if tree.resolve(file) != file:
        raise ValueError("it leads outside the service's folder")
    path = Path(tree.path(file))
    *folders, name = file.lower().split("/")
    own = (Path(mendd.__file__).parent, home.state, home.backups, home.rules, home.config)
    if any(path.is_relative_to(place.resolve()) for place in own):
        raise ValueError("it is one of mendd's own files")
    if _INSTALLED.intersection(folders) or _in_virtual_environment(Path(tree.root), path):
        raise ValueError("it belongs to an installed package or a virtual environment")
    if {".git", ".mendd"}.intersection(folders):
        raise ValueError("it is not source code")
    if _TEST_FOLDERS.intersection(folders) or any(
        fnmatch(name, pattern) for pattern in (*_TEST_FILES, *_TEST_FILES_JS)
    ):
        raise ValueError("it is a test")


def _in_virtual_environment(root: Path, path: Path) -> bool:
    within = path.relative_to(root)
    if (root / "pyvenv.cfg").exists() and within.parts[0] in ("bin", "lib", "lib64"):
        return True
    markers = ("pyvenv.cfg", "conda-meta")
    return any((root / up / marker).exists() for up in within.parents[:-1] for marker in markers)


def _compare(frame: Frame | None, data: bytes, secrets: Sequence[str]) -> None:
    """A traceback can be forged, or older than the file: its line must be the file's line."""
    lines = diffs.lines_of(encoding.decode(data))
    if frame is None or not frame.line:
        return
    if frame.line > len(lines):
        raise ValueError(f"the crash names line {frame.line}, which it does not have")
    line = lines[frame.line - 1].strip()
    if frame.source and frame.source not in (line, redact(line, secrets)):
        raise ValueError(f"its line {frame.line} is not the one that the crash shows")


def shows_its_line(crash: Crash) -> bool:
    """Without the text of the failing line, nothing ties a crash to the file as it is now."""
    return bool(crash.culprit and crash.culprit.source)
