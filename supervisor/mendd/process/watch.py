"""`watch`: which changes restart a service."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatch

from mendd.config.model import Service
from mendd.process.file_events import Changes

# What programs write as they run. These count only where a pattern names them.
_BY_PRODUCTS = (
    *(".*", "__pycache__", "node_modules", "venv", "log", "logs", "tmp"),
    *("*.log", "*.log.*", "*.out", "*.pyc", "*.pid", "*.sock", "*.lock", "*.tmp", "*~", "#*#"),
    *("*.db", "*.db-*", "*.sqlite*", "4913", "sed??????"),
)
_WILDCARD = re.compile(r"[*?[]")
_QUIET = 0.3


def triggers(spec: Service, path: str) -> bool:
    relative = os.path.relpath(path, spec.cwd)
    if any(_names(pattern, relative) for pattern in spec.watch_ignore):
        return False
    for base, pattern in _targets(spec):
        below = os.path.relpath(path, base)
        if below == ".":
            return True
        parts = below.split(os.sep)
        if parts[0] == ".." or (pattern and not _glob(pattern, below)):
            continue
        unnamed = parts[:-1] if pattern and not pattern.endswith("*") else parts
        if not any(fnmatch(part, noise) for part in unnamed for noise in _BY_PRODUCTS):
            return True
    return False


@contextlib.contextmanager
def watching(
    spec: Service, is_ours: Callable[[str], bool], changed: Callable[[list[str]], None]
) -> Iterator[None]:
    """Within the block, report changes to any watched file but mendd's own."""
    changes = Changes(lambda path: not is_ours(path) and triggers(spec, path), changed, _QUIET)
    try:
        for base, _ in _targets(spec):
            is_folder = os.path.isdir(base)
            changes.watch(base if is_folder else os.path.dirname(base), recursive=is_folder)
        yield
    finally:
        changes.close()


def _targets(spec: Service) -> list[tuple[str, str]]:
    """Each entry as its fixed start, and the pattern that follows."""
    targets = []
    for entry in spec.watch:
        parts = entry.split("/")
        fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
        base = os.path.normpath(os.path.join(spec.cwd, "/".join(parts[:fixed])))
        targets.append((base, "/".join(parts[fixed:])))
    return targets


def _glob(pattern: str, path: str) -> bool:
    return fnmatch(path, pattern) or fnmatch(path, pattern.replace("**/", ""))


def _names(pattern: str, path: str) -> bool:
    pattern = os.path.normpath(pattern)
    parts = path.split(os.sep)
    above = ["/".join(parts[: n + 1]) for n in range(len(parts))]
    return any(_glob(pattern, candidate) for candidate in parts + above)
