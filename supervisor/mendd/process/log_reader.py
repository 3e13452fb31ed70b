"""Reading a log that the keeper is writing and rotating."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

_BLOCK = 256 * 1024
_MOST_BYTES = 64 * 1024 * 1024  # that one `tail` looks back over


def tail(path: Path, lines: int, *, end: int | None = None, most: int = _MOST_BYTES) -> bytes:
    """Its last lines up to the offset `end`, reaching back into rotated files."""
    blocks: list[bytes] = []
    found = taken = 0
    for file in (path, *_rotated(path)):
        with contextlib.suppress(FileNotFoundError), file.open("rb") as log:
            position = end if file is path and end is not None else log.seek(0, os.SEEK_END)
            while position and found <= lines and taken < most:
                size = min(position, _BLOCK, most - taken)
                position = log.seek(position - size)
                blocks.append(log.read(size))
                found, taken = found + blocks[-1].count(b"\n"), taken + size
        if found > lines or taken >= most:
            break
    data = b"".join(reversed(blocks))
    pieces = data.rsplit(b"\n", lines + data.endswith(b"\n"))
    return data[len(pieces[0]) + 1 :] if len(pieces) > lines + data.endswith(b"\n") else data


class Follower:
    """What is added to a log from now on, with nothing lost to rotation."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = _open(path)
        self.start = self._file.seek(0, os.SEEK_END) if self._file else 0

    def read(self) -> bytes:
        """Empty once it has caught up. It ends with a whole line, where there is one."""
        while self._file or (opened := _open(self._path)):
            self._file = file = self._file or opened
            assert file
            successor = self._successor(file)  # asked first: once rotated, a file is complete
            if os.fstat(file.fileno()).st_size < file.tell():
                file.seek(0)
            if data := file.read(_BLOCK):
                cut = data.rfind(b"\n") + 1 if len(data) == _BLOCK else 0
                file.seek((cut or len(data)) - len(data), os.SEEK_CUR)
                return data[: cut or len(data)]
            if not successor or not (following := _open(successor)):
                break
            if self._successor(file) != successor:  # rotated again, under our hands
                following.close()
                continue
            file.close()
            self._file = following
        return b""

    def _successor(self, file: BinaryIO) -> Path | None:
        ours, newer = os.fstat(file.fileno()), None
        if _is(self._path, ours):
            return None
        for name in (self._path, *_rotated(self._path)):
            if _is(name, ours):
                break
            newer = name
        return newer


def read_from(
    path: Path, cursor: tuple[int, int] | None, lines: int
) -> tuple[bytes, tuple[int, int], bool]:
    """For a viewer: the new output, its next cursor, and whether any was skipped."""
    try:
        now = path.stat()
    except OSError:
        return b"", (0, 0), False
    known = cursor is not None and cursor[0] == now.st_ino and cursor[1] <= now.st_size
    most = min(now.st_size - cursor[1], _BLOCK) if cursor and known else _BLOCK
    if cursor and not known:  # rotated: the rest of the old file, and all of the new
        rest = next(
            (
                p.stat().st_size - cursor[1]
                for p in _rotated(path)[:1]
                if p.stat().st_ino == cursor[0]
            ),
            0,
        )
        most = min(now.st_size + rest, _BLOCK)
    data = tail(path, lines, end=now.st_size, most=most)
    skipped = cursor is not None and (most == _BLOCK or len(data) < most)
    return data, (now.st_ino, now.st_size), skipped


def _rotated(path: Path) -> list[Path]:
    found: list[Path] = []
    while (name := path.with_name(f"{path.name}.{len(found) + 1}")).exists():
        found.append(name)
    return found


def _is(path: Path, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), status)
    except OSError:
        return False


def _open(path: Path) -> BinaryIO | None:
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        return None
