"""Reading a git repository without running anything that the repository chose.

Only plumbing is used, and only on objects: no hook, filter, pager, diff driver or fetch runs.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mendd.base.text import one_line
from mendd.errors import BadInput, MenddError

MAX_OUTPUT = 256 * 1024 * 1024

_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "protocol.allow=never")
_ENVIRONMENT = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
_ELSEWHERE = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}


class Commit(NamedTuple):
    id: str
    author: str
    message: str


class Edited(NamedTuple):
    path: str
    old_blob: str
    new_blob: str


class GitFailed(MenddError):
    pass


def commits(folder: Path, pattern: str) -> list[Commit]:
    """Those under `folder` whose message matches, oldest first, without merges."""
    try:
        _git(folder, "rev-parse", "--git-dir")
    except GitFailed as error:
        raise BadInput(f"{error}. Name a folder in a git repository.") from error
    try:
        _git(folder, "rev-parse", "--verify", "HEAD")
    except GitFailed:
        return []  # nothing is committed yet
    options = ("--no-merges", "--reverse", "--full-history", "--encoding=UTF-8", "-E")
    layout = "--format=%x00%H%x00%an%x00%B%x00"
    output = _git(folder, "rev-list", *options, f"--grep={pattern}", layout, "HEAD", "--", ".")
    fields = output.decode(errors="replace").split("\0")
    return [Commit(*fields[n : n + 3]) for n in range(1, len(fields) - 3, 4)]


def edited_files(folder: Path, commit: Commit) -> list[Edited]:
    """The ordinary files that it changed in place."""
    options = ("-r", "-z", "--raw", "--no-commit-id", "--no-renames", "--relative")
    fields = _git(folder, "diff-tree", *options, commit.id).decode(errors="replace").split("\0")
    rows = ((row.split(), path) for row, path in zip(fields[::2], fields[1::2], strict=False))
    return [
        Edited(path, old, new)
        for (_, mode, old, new, status), path in rows
        if status == "M" and mode.startswith("100")
    ]


def versions(file: Path, most: int) -> Iterator[tuple[int, bytes]]:
    """When its last commits were made, and what they left in the file, newest first."""
    options = ("--timestamp", f"--max-count={most}", "HEAD", "--", f":(literal){file.name}")
    for row in _git(file.parent, "rev-list", *options).decode().splitlines():
        at, commit = row.split()
        yield int(at), blob(file.parent, f"{commit}:./{file.name}", MAX_OUTPUT)


def blob(folder: Path, id: str, limit: int) -> bytes:
    return _git(folder, "cat-file", "blob", id, limit=limit)


def _git(folder: Path, *arguments: str, limit: int = MAX_OUTPUT) -> bytes:
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    command = ["git", "--no-pager", *settings, "-C", str(folder), *arguments]
    env = {k: v for k, v in os.environ.items() if k not in _ELSEWHERE} | _ENVIRONMENT
    with tempfile.TemporaryFile() as errors:
        try:
            git = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            )
        except FileNotFoundError as error:
            raise MenddError("git is not installed, or not on PATH. Install it.") from error
        with git:
            assert git.stdout
            output = git.stdout.read(limit + 1)
            if len(output) > limit:
                git.kill()
                raise GitFailed(f"{folder}: git gave more than the limit of {limit:,} bytes")
        if git.returncode:
            errors.seek(0)
            said = one_line(errors.read(2000).decode(errors="replace"), 400)
            raise GitFailed(f"{folder}: {said.removeprefix('fatal: ')}")
    return output
