"""What a person decides about an incident. Each decision is committed before it is answered."""

import os
import time
from typing import Any

from mendd.base.text import one_line
from mendd.errors import MenddError
from mendd.heal import leads, outcomes, restoring
from mendd.heal.desk import Case
from mendd.heal.healer import Healer
from mendd.heal.trial import may_run
from mendd.store.incident import Attempt, Decision

_ANYONE = "a client"
_LONGEST_WHY = 2000
_UNTRIED = ("proposed", "queued", "interrupted")


class Decisions:
    """Each method returns a sentence that says what happens next."""

    def __init__(self, healer: Healer) -> None:
        self._healer, self._desk = healer, healer.desk

    def approve(
        self, id: int, by: str = _ANYONE, attempt: int | None = None, hint: str = ""
    ) -> str:
        case = self._mendable_case(id)
        attempts = case.journal.attempts(id)
        waiting = [a for a in attempts if a.outcome == "proposed"] or [
            a for a in attempts[-1:] if a.outcome == "inconclusive" and not hint
        ]
        if attempt is None and not waiting:
            return self.ask_model(id, by, hint)
        chosen = _chosen(case, attempts, waiting, attempt)
        if hint:
            raise MenddError(f"A hint is for a new draft. First run `mendd reject {id}`.")
        hashes = case.incident.sources | {file: old for file, (old, _) in chosen.files.items()}
        if any(_digest_between_trials(case, file) != old for file, old in hashes.items()):
            raise MenddError(
                f"{', '.join(chosen.files)} has changed since this fix was drafted, so it "
                f"cannot be approved. `mendd incidents {id}` shows what happens next."
            )
        with case.journal.store.transaction():
            _record(case, "approve", by, attempt=chosen.number)
            case.journal.revise(chosen, outcome="queued", approved_by=by)
            case.update(state="healing", reason=f"approved by {by}")
        case.say("approved", f"{by} approved attempt {chosen.number}")
        self._healer.mend(case)
        return "Approved. " + (
            "It goes on trial now." if may_run(case.unit) else "It is tried at the next run."
        )

    def ask_model(self, id: int, by: str = _ANYONE, hint: str = "") -> str:
        case = self._mendable_case(id)
        incident, lead = case.incident, leads.leads(case)[-1]
        if incident.state != "needs-human":
            raise MenddError(
                f"Incident {case.id} is {incident.state}, so no draft can be asked for."
            )
        if incident.crash.cause != "code" or lead.obstacle or not lead.files:
            raise MenddError(f"No patch can be drafted: {lead.obstacle or incident.gate.reason}.")
        if not self._desk.config.model:
            raise MenddError(
                "There is no fix to approve, and no model to draft one. Fix it yourself with "
                f"`mendd edit {case.id}`, teach a fix with `mendd precedents add`, or add a "
                "[model] to the configuration and run `mendd reload`."
            )
        with case.journal.store.transaction():
            request = _record(case, "ask-model", by, why=hint)
            case.update(state="healing", reason="asking the model for a fix", request=request)
        basis = "" if incident.gate.open else ", with no precedent"
        case.say("approved", f"{by} asked the model for a draft{basis}")
        self._healer.mend(case)
        return f"The model will draft once{basis}. Its draft will be proposed, not applied."

    async def reject(self, id: int, by: str = _ANYONE, why: str = "") -> str:
        case = self._open_case(id)
        if not _drafts(case, "trial", *_UNTRIED):
            raise MenddError(f"Incident {id} has no fix to reject. `mendd dismiss {id}` closes it.")
        await self._healer.interrupt(id)
        case, reason = self._open_case(id), f"{by} rejected the fix" + _because(why)
        with case.journal.store.transaction():
            for attempt in _drafts(case, *_UNTRIED):
                _record(case, "reject", by, attempt=attempt.number, why=why)
                case.journal.revise(attempt, outcome="rejected", reason=reason)
                _stand_back(case, attempt)
                for precedent in attempt.steps[-1].precedents:
                    self._desk.precedents.record(precedent, won=False)
            case.update(state="needs-human", reason=reason, window_ends_at=None)
        case.say("rejected", reason)
        self._desk.counsel.changed()
        self._healer.settle(case.service)
        return "Rejected. That fix will not be offered again for this code."

    async def dismiss(self, id: int, by: str = _ANYONE, why: str = "") -> str:
        self._open_case(id)
        await self._healer.interrupt(id)
        case, reason = self._open_case(id), f"dismissed by {by}" + _because(why)
        with case.journal.store.transaction():
            _record(case, "dismiss", by, why=why)
            for attempt in case.journal.attempts(id, "proposed", "queued", "interrupted"):
                case.journal.revise(attempt, outcome="stale", reason=reason)
            case.update(state="closed", resolution="dismissed", reason=reason, ended_at=time.time())
        case.say("dismissed", reason)
        self._healer.settle(case.service)
        return "Dismissed. Repeats in the same code are counted, and nothing more."

    async def confirm(self, id: int, by: str = _ANYONE) -> str:
        case = self._case(id)
        kept = _kept(case, "confirm")
        if case.incident.proven:
            raise MenddError(
                f"The fix for incident {id} is proven already: {case.incident.evidence}."
            )
        _record(case, "confirm", by, attempt=kept.number)
        await outcomes.prove(case, kept, f"{by} confirmed it")
        return "Confirmed. The fix is now a precedent."

    def undo(self, id: int, by: str = _ANYONE, why: str = "") -> str:
        case = self._case(id)
        kept, tree = _kept(case, "undo"), case.tree
        theirs = kept.drafter == "person"
        if any(_digest_between_trials(case, file) != tree.digest(file) for file in kept.files):
            raise MenddError("Another fix is on trial in that file. Wait for it, or reject it.")
        edited = [file for file, pair in kept.files.items() if tree.digest(file) not in pair]
        if edited and not theirs:
            raise MenddError(
                f"{', '.join(edited)} has been edited since the fix, and mendd never overwrites "
                f"an edit. Take the fix out with `mendd diff {id} | git apply -R`, and withdraw "
                "its lesson with `mendd precedents retract`."
            )
        with case.journal.store.transaction():
            _record(case, "undo", by, attempt=kept.number, why=why)
            kept = outcomes.withdraw(case, kept, "undone", f"{by} undid the fix{_because(why)}", by)
            _stand_back(case, kept)
        if theirs:
            return "What was learned is withdrawn. The edit was a person's, so it stays."
        try:
            restoring.restore(self._desk, kept)
        except OSError as error:
            self._healer.restore_leftovers()
            raise MenddError(
                f"The fix is withdrawn, but its file cannot be written: {error.strerror}. "
                "mendd keeps trying to restore it."
            ) from error
        restoring.restart_exposed(self._desk, kept)
        return f"Undone. Restored {', '.join(kept.files)}, and withdrew what was learned from it."

    def _case(self, id: int) -> Case:
        incident = self._desk.journal.incident(id)
        if case := self._healer.case(incident):
            return case
        raise MenddError(
            f"Incident {id} is about {incident.service}, which is no longer configured."
        )

    def _mendable_case(self, id: int) -> Case:
        case = self._open_case(id)
        if case.spec.heal == "off":
            raise MenddError(f'{case.service} has heal = "off". Change that, and `mendd reload`.')
        return case

    def _open_case(self, id: int) -> Case:
        case = self._case(id)
        if not case.is_open:
            raise MenddError(f"Incident {id} is {case.incident.state}: {case.incident.reason}.")
        return case


def _chosen(
    case: Case, attempts: list[Attempt], waiting: list[Attempt], number: int | None
) -> Attempt:
    """An approval is for the one diff that the person has seen."""
    if number is None:
        if waiting[-1].outcome == "proposed" and sum(a.was_proposed for a in attempts) > 1:
            raise MenddError(
                f"Incident {case.id} has had more than one proposal. Read the latest with "
                f"`mendd incidents {case.id}`, then name it: "
                f"`mendd approve {case.id} --attempt {waiting[-1].number}`."
            )
        return waiting[-1]
    named = next((attempt for attempt in attempts if attempt.number == number), None)
    if named is None:
        raise MenddError(
            f"Incident {case.id} has no attempt {number}. See `mendd incidents {case.id}`."
        )
    if named not in waiting:
        raise MenddError(
            f"Attempt {number} cannot be approved: it is {named.outcome} ({named.reason})."
        )
    return named


def _digest_between_trials(case: Case, file: str) -> str | None:
    """What a file holds, less the patch that another incident has on trial in it."""
    path, now = case.tree.path(file), case.tree.digest(file)
    for other in case.journal.exposed():
        for name, (before, after) in other.files.items():
            if (os.path.join(other.root, name), after) == (path, now):
                return before
    return now


def _drafts(case: Case, *states: Any) -> list[Attempt]:
    return [a for a in case.journal.attempts(case.id, *states) if a.drafter != "person"]


def _kept(case: Case, verb: str) -> Attempt:
    if kept := case.journal.attempts(case.id, "kept"):
        return kept[-1]
    raise MenddError(f"Incident {case.id} has no kept fix to {verb}: it is {case.incident.state}.")


def _record(
    case: Case, action: Any, by: str, attempt: int | None = None, why: str = ""
) -> Decision:
    decision = Decision(
        action=action,
        by=one_line(by),
        at=time.time(),
        attempt=attempt,
        why=one_line(why, _LONGEST_WHY),
    )
    case.update(decisions=(*case.incident.decisions, decision))
    return decision


def _stand_back(case: Case, attempt: Attempt) -> None:
    """After a no, only a new precedent leads to a new draft, and that is only proposed."""
    used = {*case.incident.gate.precedents, *attempt.precedents}
    spent = {f"{after}:{id}" for after in range(attempt.number) for id in used}
    case.update(wary=True, spent=tuple(sorted({*case.incident.spent, *spent})))


def _because(why: str) -> str:
    return f": {one_line(why)}" if why.strip() else ""
