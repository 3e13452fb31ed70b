"""What a person decides about an incident. Each decision is committed before it is answered."""

import os

from mendd.base.text import one_line
from mendd.errors import MenddError
from mendd.heal import events, learning, offers
from mendd.heal.case import Case
from mendd.heal.healer import Healer
from mendd.heal.permission import unappliable
from mendd.heal.targets import targets
from mendd.heal.transitions import allows, may_stand
from mendd.heal.trial import may_run
from mendd.store import approvals
from mendd.store.incident import OPEN, Attempt, Incident

_LONGEST_WHY = 2000


class Decisions:
    """Each method returns a sentence that says what happens next."""

    def __init__(self, healer: Healer) -> None:
        self._healer, self._flow = healer, healer.flow

    async def approve(
        self, id: int, by: str, attempt: int | None, hint: str, *, always: bool
    ) -> str:
        case = self._mendable(id)
        incident = case.incident
        waits = allows(incident, events.Approve) and not (hint and incident.state != "proposed")
        if attempt is None and not waits and not always:
            return await self.ask_model(id, by, hint)
        chosen = _chosen(incident, attempt, waits)
        if hint:
            raise MenddError(f"A hint is for a new draft. First run `mendd reject {id}`.")
        if why := unappliable(chosen):
            raise MenddError(f"{why}.")
        if always and not may_stand(chosen):
            why = next((step.only_proposed for step in chosen.steps if step.only_proposed), "")
            why = why or ("an earlier release drafted it" if chosen.choice else "it is a repair")
            raise MenddError(f"This fix takes no standing approval: {why}. Leave out --always.")
        hashes = incident.sources | {file: old for file, (old, _) in chosen.files.items()}
        if any(_digest_between_trials(case, file) != old for file, old in hashes.items()):
            raise MenddError(
                f"{', '.join(chosen.files)} has changed since this fix was drafted, so it "
                f"cannot be approved. `mendd incidents {id}` shows what happens next."
            )
        await self._healer.decide(case, events.Approve(one_line(by), always=always))
        when = "It goes on trial now." if may_run(case.unit) else "It is tried at the next run."
        standing = f' With heal = "auto", {case.service} may now make this change without asking.'
        return f"Approved. {when}{standing * always}"

    async def ask_model(self, id: int, by: str, hint: str) -> str:
        case = self._mendable(id)
        incident, target = case.incident, targets(case, self._flow.home)[-1]
        if incident.state != "needs-human":
            raise MenddError(f"Incident {id} is {incident.state}, so no draft can be asked for.")
        if target.obstacle or not allows(incident, events.AskModel):
            raise MenddError(f"No patch can be drafted: {target.obstacle or incident.gate.reason}.")
        if not self._flow.config().model:
            raise MenddError(
                "There is no fix to approve, and no model to draft one. Fix it yourself with "
                f"`mendd edit {id}`, teach a fix with `mendd precedents add`, or add a "
                "[model] to the configuration and run `mendd reload`."
            )
        await self._healer.decide(case, events.AskModel(one_line(by), _why(hint)))
        basis = "" if incident.gate.open else ", with no precedent"
        return f"The model will draft once{basis}. Its draft will be proposed, not applied."

    async def propose(self, id: int, by: str, patch: str) -> str:
        case, by = self._mendable(id), one_line(by)
        if case.incident.crash.cause != "code":
            remedy = f"Make the change yourself, restart, and run `mendd dismiss {id}`"
            raise MenddError(
                f"Incident {id} is no error in the code to judge a patch by. {remedy}."
            )
        if not allows(case.incident, events.Offered):
            raise MenddError(f"A fix for incident {id} is on trial. Wait for it, or reject it.")
        attempt = await offers.attempt_from(patch, by, case, self._flow)
        if earlier := case.journal.barred(attempt):
            raise MenddError(f"That very fix was {earlier.outcome} before: {earlier.reason}.")
        number = len(case.incident.attempts) + 1
        await self._healer.decide(case, events.Offered(attempt, by))
        await self._healer.at_rest(id)
        attempt = case.incident.attempts[number - 1]
        if attempt.outcome != "proposed":
            failed = attempt.rehearsal and attempt.rehearsal.verdict == "fails"
            how = f", where it {attempt.rehearsal.after}" if attempt.rehearsal and failed else ""
            raise MenddError(f"Attempt {number} is {attempt.outcome}: {attempt.reason}{how}.")
        return f"It is attempt {number}. See it with `mendd incidents {id}`, and approve it there."

    async def reject(self, id: int, by: str, why: str) -> str:
        if not allows((case := self._open(id)).incident, events.Reject):
            raise MenddError(f"Incident {id} has no fix to reject. `mendd dismiss {id}` closes it.")
        await self._healer.decide(case, events.Reject(one_line(by), _why(why)))
        return "Rejected. That fix will not be offered again for this code."

    async def dismiss(self, id: int, by: str, why: str) -> str:
        await self._healer.decide(self._open(id), events.Dismiss(one_line(by), _why(why)))
        return "Dismissed. Repeats in the same code are counted, and nothing more."

    async def confirm(self, id: int, by: str) -> str:
        case, by = self._kept(id, "confirm"), one_line(by)
        if case.incident.proven:
            raise MenddError(
                f"The fix for incident {id} is proven already: {case.incident.evidence}."
            )
        if why := case.attempt.no_lesson:
            raise MenddError(
                f"There is nothing to learn from incident {id}, since {why}. "
                "To teach a fix, use `mendd precedents add`."
            )
        memory, workers = self._flow.config().memory, self._flow.workers
        lessons = await learning.lessons(case, f"{by} confirmed it", memory, workers)
        await self._healer.decide(case, events.Confirm(by, lessons=lessons))
        return "Confirmed. The fix is now a precedent."

    async def undo(self, id: int, by: str, why: str) -> str:
        case = self._kept(id, "undo")
        kept, tree = case.attempt, case.tree
        if any(_digest_between_trials(case, file) != tree.digest(file) for file in kept.files):
            raise MenddError("Another fix is on trial in that file. Wait for it, or reject it.")
        edited = [file for file, pair in kept.files.items() if tree.digest(file) not in pair]
        if edited and not kept.by_person:
            raise MenddError(
                f"{', '.join(edited)} has been edited since the fix, and mendd never overwrites "
                f"an edit. Take the fix out with `mendd diff {id} | git apply -R`, and withdraw "
                "its lesson with `mendd precedents retract`."
            )
        await self._healer.decide(case, events.Undo(one_line(by), _why(why)))
        if kept.by_person:
            return "What was learned is withdrawn. The edit was a person's, so it stays."
        if case.attempt.exposed:
            raise MenddError(
                f"The fix is withdrawn, but {', '.join(kept.files)} cannot be restored yet. "
                "mendd keeps trying, and `mendd status` says so until it has."
            )
        return f"Undone. Restored {', '.join(kept.files)}, and withdrew what was learned from it."

    def revoke(self, id: int, by: str) -> str:
        store = self._healer.driver.journal.store
        if not (found := next((each for each in approvals.standing(store) if each.id == id), None)):
            raise MenddError(f"There is no standing approval {id}. `mendd approvals` lists them.")
        with store.transaction():
            approvals.revoke(store, found.service, found.change)
        text = f"{one_line(by)} took back the standing approval: {found.decides}"
        self._healer.driver.feed.add("revoked", text, found.service)
        self._healer.review()
        return f"Taken back. {found.service} will ask before it makes that change again."

    def _case(self, id: int) -> Case:
        incident = self._healer.driver.journal.incident(id)
        if case := self._healer.case(incident):
            return case
        raise MenddError(
            f"Incident {id} is about {incident.service}, which is no longer configured."
        )

    def _open(self, id: int) -> Case:
        incident = (case := self._case(id)).incident
        if incident.state not in OPEN:
            raise MenddError(f"Incident {id} is {incident.state}: {incident.reason}.")
        return case

    def _mendable(self, id: int) -> Case:
        if (case := self._open(id)).spec.heal == "off":
            raise MenddError(f'{case.service} has heal = "off". Change that, and `mendd reload`.')
        return case

    def _kept(self, id: int, verb: str) -> Case:
        incident = (case := self._case(id)).incident
        if not allows(incident, events.Undo):
            raise MenddError(f"Incident {id} has no kept fix to {verb}: it is {incident.state}.")
        return case


def _chosen(incident: Incident, number: int | None, waits: bool) -> Attempt:
    """An approval is for the one diff that the person has seen."""
    id, attempts = incident.id, incident.attempts
    if number is None:
        if not waits:
            raise MenddError(f"Incident {id} has no fix to approve. See `mendd incidents {id}`.")
        if attempts[-1].outcome == "proposed" and sum(a.was_proposed for a in attempts) > 1:
            raise MenddError(
                f"Incident {id} has had more than one proposal. Read the latest with "
                f"`mendd incidents {id}`, then name it: "
                f"`mendd approve {id} --attempt {len(attempts)}`."
            )
        return attempts[-1]
    if not 1 <= number <= len(attempts):
        raise MenddError(f"Incident {id} has no attempt {number}. See `mendd incidents {id}`.")
    named = attempts[number - 1]
    if not waits or named is not attempts[-1]:
        raise MenddError(
            f"Attempt {number} cannot be approved: it is {named.outcome} ({named.reason})."
        )
    return named


def _digest_between_trials(case: Case, file: str) -> str | None:
    """What a file holds, less the patch that another incident has on trial in it."""
    path, now = case.tree.path(file), case.tree.digest(file)
    for other in (attempt for attempt in case.journal.unkept() if attempt.exposed):
        for name, (before, after) in other.files.items():
            if (os.path.join(other.root, name), after) == (path, now):
                return before
    return now


def _why(text: str) -> str:
    return one_line(text, _LONGEST_WHY)
