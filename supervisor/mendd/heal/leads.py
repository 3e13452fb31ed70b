"""What there is to draft for: an incident's crash, or the next one that a patch uncovered."""

from typing import NamedTuple

from mendd.code import encoding
from mendd.crash.model import Crash
from mendd.draft.types import Site
from mendd.heal import blame, read_gate, scene
from mendd.heal.desk import Case, tree_of
from mendd.heal.read_gate import Verdict
from mendd.store.incident import Attempt, Gate, Step

MOST_STEPS = 5
_MOVED = "the service now runs from another folder than the one in which it crashed"


class Lead(NamedTuple):
    crash: Crash
    files: dict[str, bytes]  # as they are once `steps` are applied; empty if none may be edited
    obstacle: str = ""  # why nothing can be drafted, whatever the gate says
    steps: tuple[Step, ...] = ()
    after: int = 0  # the attempt that uncovered it

    @property
    def site(self) -> Site:
        return Site(
            crash=self.crash, sources={f: encoding.decode(d) for f, d in self.files.items()}
        )


def leads(case: Case) -> list[Lead]:
    """The longest chain first, and the incident's own crash last."""
    incident, tree = case.incident, case.tree
    files = {file: case.journal.blob(digest) for file, digest in incident.sources.items()}
    obstacle = incident.off_limits
    if tree_of(case.spec).root != incident.root:
        obstacle = _MOVED
    elif edited := [
        file for file, digest in incident.sources.items() if tree.digest(file) != digest
    ]:
        obstacle = f"{edited[0]} has been edited since the crash, so mendd leaves it alone"
    elif files and not scene.shows_its_line(incident.crash):
        obstacle = "the crash does not show its failing line, so it cannot be tied to the file"
    own = Lead(incident.crash, files, obstacle)
    attempts = () if obstacle else case.journal.attempts(case.id, "extended", "rolled-back")
    return [*filter(None, (_uncovered_by(case, attempt) for attempt in reversed(attempts))), own]


def _uncovered_by(case: Case, attempt: Attempt) -> Lead | None:
    if not attempt.uncovered or not stands_on_disk(case, attempt):
        return None
    patched = {file: case.journal.blob(after) for file, (_, after) in attempt.files.items()}
    found = scene.survey(attempt.uncovered, case.tree, case.desk.home, case.secrets, patched)
    return Lead(attempt.uncovered, found.files, found.off_limits, attempt.steps, attempt.number)


def stands_on_disk(case: Case, attempt: Attempt) -> bool:
    """Whether the files are still those that the attempt was drafted for."""
    tree = case.tree
    unchanged = (tree.digest(file) == before for file, (before, _) in attempt.files.items())
    return attempt.root == tree.root and all(unchanged)


def outdated(case: Case, attempt: Attempt) -> str:
    """Why an attempt may no longer be tried or kept, whatever its files hold; or nothing."""
    if tree_of(case.spec).root != attempt.root:
        return _MOVED
    for step in attempt.steps:
        if step.precedents and all(map(case.desk.precedents.tombstone, step.precedents)):
            return "the precedent behind it has been retracted"
    return ""


def lacks_approval(case: Case, attempt: Attempt) -> bool:
    """It was queued under heal = "auto", and a reload has changed that."""
    return case.spec.heal != "auto" and attempt.drafter != "person" and not attempt.approved_by


def is_next_in_chain(case: Case, attempt: Attempt, crash: Crash) -> bool:
    """A different crash, which the patch did not cause, and which there is still room for."""
    if crash.cause != "code" or len(attempt.steps) >= MOST_STEPS or not scene.shows_its_line(crash):
        return False
    seen = {step.crash.fingerprint for step in attempt.steps}
    return crash.fingerprint not in seen and not caused_by(case, attempt, crash)


def caused_by(case: Case, attempt: Attempt, crash: Crash) -> bool:
    return any(
        blame.arises_in_change(crash, file, case.desk.text(before), case.desk.text(after))
        for file, (before, after) in attempt.files.items()
    )


def local_verdict(case: Case, crash: Crash) -> Verdict:
    project = case.desk.config.memory.project
    recalled = case.desk.precedents.recall(crash, project=project, service=case.service)
    return read_gate.judge(crash, recalled)


def consult_gate(case: Case, lead: Lead) -> Verdict:
    """The read gate's verdict, written down."""
    verdict = local_verdict(case, lead.crash)
    gate = Gate(verdict.open, verdict.reason, tuple(found.id for found in verdict.precedents))
    if not lead.after and gate != case.incident.gate:
        case.update(gate=gate)
        case.say("gate", f"read gate {'open' if gate.open else 'closed'}: {gate.reason}")
    return verdict
