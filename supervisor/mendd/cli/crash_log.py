"""The end of a log that a person named, however large it is and however it was saved."""

import sys
from pathlib import Path
from typing import BinaryIO

import click

from mendd.errors import BadInput

TAIL = 4 * 1024 * 1024
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")

log_path = click.Path(path_type=Path, allow_dash=True, readable=False)


def read_log(path: Path) -> bytes:
    """`-` is standard input. UTF-16 and UTF-32, as Windows redirects output, become UTF-8."""
    try:
        if str(path) == "-":
            return _tail(sys.stdin.buffer)
        with path.open("rb") as file:
            return _tail(file)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check the path and its permissions.") from error


def _tail(file: BinaryIO) -> bytes:
    start = data = file.read(64)
    if file.seekable() and (size := file.seek(0, 2)) > len(start):
        skipped = max(size - TAIL, 0) // 4 * 4  # whole characters, in any encoding
        file.seek(skipped)
        data = b""
    while more := file.read(TAIL):
        data = data[-TAIL:] + more
    for encoding in _WIDE:
        text = start.decode(encoding, "replace")
        is_ascii = len(text) > 4 and text.isascii() and "\0" not in text
        if text.startswith("\ufeff") or is_ascii:
            return data.decode(encoding, "replace").removeprefix("\ufeff").encode()
    return data.removeprefix(b"\xef\xbb\xbf")
