"""Between a source file's bytes and its text."""

import codecs
import io
import tokenize

from mendd.code.diffs import hunks, lines_of


def _encoding(data: bytes) -> str:
    try:
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
    except SyntaxError as error:
        raise ValueError(error.msg) from error


def decode(data: bytes) -> str:
    """With `\\n` line ends and no byte-order mark. Raises ValueError if it is not text."""
    text = data.removeprefix(codecs.BOM_UTF8).decode(_encoding(data))
    if "\0" in text:
        raise ValueError("it holds a NUL byte")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encode(text: str, original: bytes) -> bytes:
    """Save `text` as `original` was saved. Lines that have not changed keep their very bytes."""
    body = original.removeprefix(codecs.BOM_UTF8)
    old, new = body.splitlines(keepends=True), lines_of(text)
    encoding, pieces, done = _encoding(original), [original[: len(original) - len(body)]], 0
    for hunk in hunks(decode(original), text):
        pieces += old[done : hunk.old.start - 1]
        end = _line_end(old, hunk.old.start - 1)
        pieces += (new[n - 1].replace("\n", end).encode(encoding) for n in hunk.new)
        done = hunk.old.stop - 1
    data = b"".join(pieces + old[done:])
    if decode(data) != text:
        raise ValueError("it would not read back as it was written")
    return data


def _line_end(lines: list[bytes], near: int) -> str:
    for line in reversed(lines[max(near - 2, 0) : near + 1]):
        if end := line[len(line.rstrip(b"\r\n")) :]:
            return end.decode()
    return "\n"
