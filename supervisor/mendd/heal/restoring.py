"""Putting a patch's files back, and the services that ran it onto the code that is there now."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from mendd.heal import neighbours
from mendd.heal.desk import Desk, overlap
from mendd.heal.files import Changed, Tree
from mendd.store.database import StoreError
from mendd.store.incident import Attempt

_RETRY = 1  # seconds


def restore(desk: Desk, attempt: Attempt, replaced: Mapping[str, bytes] = {}) -> list[str]:
    """Safe to repeat. Returns the files that a person has edited, which are left as they are.

    `replaced` has the old bytes of the files that are known to have been patched. If one of those
    is as it was, a person has put it back.
    """
    tree, edited = Tree(attempt.root, attempt.user), []
    for file, (before, after) in attempt.files.items():
        tree.tidy(file)
        try:
            if file in replaced or tree.digest(file) != before:
                tree.replace(file, after, replaced.get(file) or desk.journal.blob(before))
                desk.supervisor.triggers.wrote(tree.path(file))
        except (Changed, FileNotFoundError, NotADirectoryError):
            edited.append(file)
        except OSError:
            if tree.digest(file) == after or not tree.was_replaced(file):
                raise
            edited.append(file)
    _record(desk, attempt, edited)
    return edited


def _record(desk: Desk, attempt: Attempt, edited: list[str]) -> None:
    journal = desk.journal
    with journal.store.transaction():
        attempt = journal.revise(attempt, exposed=False)
        if attempt.outcome == "trial":
            journal.revise(attempt, outcome="superseded" if edited else "interrupted")
            reason = "its trial was interrupted, and will start again"
            journal.update(attempt.incident, state="healing", reason=reason, window_ends_at=None)
        if edited:
            journal.update(attempt.incident, wary=True)
        for file, (before, after) in attempt.files.items():
            if file not in edited:
                neighbours.rebase(desk, attempt, file, after, before)
    restored = [file for file in attempt.files if file not in edited]
    service = journal.incident(attempt.incident).service
    if restored:
        desk.feed.add("restored", f"restored {', '.join(restored)}", service, attempt.incident)
    if edited:
        text = f"left {', '.join(edited)} as a person has saved it, which may be with the patch"
        desk.feed.add("edited", text, service, attempt.incident)


def restart_exposed(desk: Desk, attempt: Attempt) -> None:
    """Whatever started while the patch was on trial may still be running it."""
    units, record = [], attempt.trial
    if attempt.outcome in ("undone", "withdrawn"):  # It stood for long: spare the neighbours.
        units = desk.supervisor.services.get(desk.journal.incident(attempt.incident).service, [])
    elif record and record.keeper == desk.keeper_id:
        units = [unit for unit in desk.units_in(attempt.root) if unit.state.began >= record.applied]
    for unit in units:
        running = unit.state.phase in ("starting", "running")
        if (
            running
            and not (unit.spec.runs_once or unit.spec.is_job)
            and "closing" not in unit.holds
        ):
            unit.send("restart")


def restore_leftovers(desk: Desk, root: str = "/") -> bool:
    """Restore each patch in this tree that no trial is watching. False if one could not be."""
    done = True
    for attempt in desk.journal.exposed():
        if attempt.incident not in desk.trials and overlap(attempt.root, root):
            try:
                restore(desk, attempt)
                restart_exposed(desk, attempt)
            except (OSError, StoreError):
                done = False
    return done


@contextlib.asynccontextmanager
async def clean_tree(desk: Desk, root: str) -> AsyncIterator[None]:
    """Sole use of a source tree with no unproven patch in it, even if the disk was full."""
    async with desk.sole_use(root):
        while not restore_leftovers(desk, root):
            await asyncio.sleep(_RETRY)
        yield
