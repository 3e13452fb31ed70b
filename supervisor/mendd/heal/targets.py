"""What there is to draft for: an incident's crash, or the next one that a patch uncovered."""

from typing import NamedTuple

from mendd.code import encoding
from mendd.config.model import Memory
from mendd.crash.model import Crash
from mendd.draft.types import Site
from mendd.heal import blame, editable, read_gate
from mendd.heal.case import Case, tree_of
from mendd.home import Home
from mendd.recorder.recording import Recording
from mendd.store import recordings
from mendd.store.incident import Attempt, Step

MOST_STEPS = 5
_MOVED = "the service now runs other files than those in which it crashed"


class Target(NamedTuple):
    crash: Crash
    files: dict[str, bytes]  # as they are once `steps` are applied; empty if none may be edited
    obstacle: str = ""  # why nothing can be drafted, whatever the read gate says
    uncovered_in: Attempt | None = None
    recording: Recording | None = None

    @property
    def steps(self) -> tuple[Step, ...]:
        """The fixes that come before this one."""
        return self.uncovered_in.steps if self.uncovered_in else ()

    @property
    def after(self) -> int:
        return self.uncovered_in.number if self.uncovered_in else 0

    @property
    def site(self) -> Site:
        sources = {file: encoding.decode(data) for file, data in self.files.items()}
        values, shapes = (
            (self.recording.values, self.recording.shapes) if self.recording else ({}, {})
        )
        return Site(crash=self.crash, sources=sources, values=values, shapes=shapes)


def targets(case: Case, home: Home) -> list[Target]:
    """The longest chain first, and the incident's own crash last."""
    incident = case.incident
    files = {file: case.journal.blob(digest) for file, digest in incident.sources.items()}
    obstacle = moved(case) or incident.off_limits
    if not obstacle and (edited := list(case.edited_files())):
        obstacle = f"{edited[0]} has been edited since the crash, so mendd leaves it alone"
    elif not obstacle and files and not editable.shows_its_line(incident.crash):
        obstacle = "the crash does not show its failing line, so it cannot be tied to the file"
    recording = recordings.get(case.journal.store, case.id)
    found = [Target(incident.crash, files, obstacle, recording=recording)]
    for attempt in () if obstacle else incident.attempts:
        if attempt.uncovered and stands_on_disk(case, attempt):
            patched = {file: case.journal.blob(new) for file, (_, new) in attempt.files.items()}
            seen = editable.editable_files(
                attempt.uncovered, case.tree, home, case.secrets, patched
            )
            found.insert(0, Target(attempt.uncovered, seen.files, seen.off_limits, attempt))
    return found


def stands_on_disk(case: Case, attempt: Attempt) -> bool:
    """Whether the files are still those that the attempt was drafted for."""
    tree = case.tree
    unchanged = (tree.digest(file) == before for file, (before, _) in attempt.files.items())
    return attempt.root == tree.root and all(unchanged)


def moved(case: Case) -> str:
    """Says so if its folder, or a link by which it reached its code, now leads elsewhere."""
    incident, tree = case.incident, case.tree if case.tree.is_installed else tree_of(case.spec)
    links_hold = all(tree.resolve(name) == file for name, file in incident.links.items())
    return "" if tree.root == incident.root and links_hold else _MOVED


def outdated(case: Case, attempt: Attempt) -> str:
    """Why an attempt may no longer be tried or kept, whatever its files hold; or nothing."""
    for step in attempt.steps:
        if step.precedents and all(map(case.precedents.tombstone, step.precedents)):
            return "the precedent behind it has been retracted"
        vouched = case.precedents.get(step.equivalent_to) if step.equivalent_to else None
        if vouched and (vouched.meaning != "equivalent" or case.precedents.tombstone(vouched.id)):
            return "the precedent behind it is no longer vouched for"
    return _MOVED if attempt.root != case.incident.root else moved(case)


def next_in_chain(case: Case, crash: Crash | None, memory: Memory) -> tuple[Crash | None, bool]:
    """The crash, if the latest attempt has only uncovered it; and whether it has a precedent."""
    attempt = case.attempt
    has_room = len(attempt.steps) < MOST_STEPS and attempt.drafter != "proposal"
    if not crash or crash.cause != "code" or not has_room or not editable.shows_its_line(crash):
        return None, False
    seen = {step.crash.fingerprint for step in attempt.steps}
    if crash.fingerprint in seen or blame.caused_by(crash, attempt, case.text):
        return None, False
    recalled = case.precedents.recall(crash, project=memory.project, service=case.service)
    return crash, read_gate.judge(crash, recalled).open
