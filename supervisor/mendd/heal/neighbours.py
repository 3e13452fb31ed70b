"""Other open incidents in a file that mendd changes. Its own write is no person's edit."""

import os

from mendd.code import diffs
from mendd.heal import blame
from mendd.heal.desk import Desk
from mendd.store.incident import OPEN, Attempt


def rebase(desk: Desk, attempt: Attempt, file: str, old: str, new: str) -> None:
    """Move them on to the new bytes, or note that the attempt may have mended them too."""
    path = os.path.join(attempt.root, file)
    answered = {(step.crash.type, step.crash.line) for step in attempt.steps}
    for other in desk.journal.incidents(*OPEN):
        name = os.path.relpath(path, other.root)
        if other.id == attempt.incident or other.sources.get(name) != old:
            continue
        changes = diffs.hunks(desk.text(old), desk.text(new))
        crash = blame.follow(other.crash, name, changes)
        if crash is None or (other.crash.type, other.crash.line) in answered:
            desk.journal.update(other.id, shares=attempt.incident)
        else:
            desk.journal.update(
                other.id, crash=crash, sources=other.sources | {name: new}, spent=()
            )
