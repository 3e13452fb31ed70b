"""Places in the source, written FILE or FILE::FUNCTION, and digests of what stands there."""

import ast
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from mendd.base.text import read_bytes
from mendd.code.encoding import decode
from mendd.code.outline import parse
from mendd.draft.replay.syntax import Function
from mendd.errors import BadInput
from mendd.learn.rules.rule import Receipt
from mendd.store.incident import digest

MAX_FILE = 2 * 1024 * 1024


def split(place: str) -> tuple[str, str]:
    file, _, name = place.partition("::")
    return file.strip().replace("\\", "/"), name.strip().removesuffix("()")


def place_of(root: Path, path: Path, name: str = "") -> str:
    return os.path.relpath(path, root) + (f"::{name}" if name else "")


def read_source(path: Path) -> str | None:
    try:
        return decode(read_bytes(path, MAX_FILE)) if path.is_file() else None
    except (BadInput, ValueError, LookupError, OSError):
        return None


def text_named(text: str, name: str) -> str | None:
    """Of the functions or classes of that name, or `Class.method`. With no name, all the text."""
    if not name:
        return text
    tree, lines = parse(text), text.split("\n")
    found = [
        "\n".join(lines[min(n.lineno for n in (node, *node.decorator_list)) - 1 : node.end_lineno])
        for full, node in (_definitions(tree, "") if tree else ())
        if full.endswith(f".{name}")
    ]
    return "\n".join(found) or None


def _definitions(node: ast.AST, outer: str) -> Iterator[tuple[str, Function | ast.ClassDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function | ast.ClassDef):
            yield f"{outer}.{child.name}", child
            yield from _definitions(child, f"{outer}.{child.name}")
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, outer)


def digest_at(root: Path, place: str) -> str | None:
    """None if the file or the function is gone."""
    file, name = split(place)
    text = read_source(root / file)
    part = None if text is None else text_named(text, name)
    return None if part is None else digest(part.encode(errors="replace"))[:16]


def receipt_for(root: Path, places: Iterable[str], by: str) -> Receipt:
    """For those of the places that exist."""
    sources = {place: found for place in places if (found := digest_at(root, place))}
    return Receipt(at=datetime.now(UTC).replace(microsecond=0), by=by, sources=sources)
