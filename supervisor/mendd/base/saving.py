"""Saving a file that people keep, such as a rule or an export."""

import os
import shutil
from pathlib import Path


def save(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one, and never a part. A link and the mode stay."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    spare = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        spare.write_bytes(data)
        if path.exists():
            shutil.copymode(path, spare)
        spare.replace(path)
    finally:
        spare.unlink(missing_ok=True)
