"""One crash, from the read gate to a kept fix or a person.

All that the flow knows is in the journal, so it can be cancelled at any `await`, or killed at any
instant, and simply be run again.
"""

from mendd.heal import edits, outcomes, restoring, write_gate
from mendd.heal.desk import Case
from mendd.heal.drafts import Drafts
from mendd.heal.leads import consult_gate, lacks_approval, leads, outdated, stands_on_disk
from mendd.heal.trial import on_trial
from mendd.store.incident import Attempt


async def mend(case: Case) -> None:
    drafts = Drafts(case)
    while case.is_open:
        attempt = await _unfinished(case)  # a person's edit, or a draft from earlier
        if attempt is None:
            for lead in leads(case):
                await drafts.recall(lead)
                verdict = consult_gate(case, lead)  # the read gate
                if not verdict.open and not case.incident.request:
                    drafts.closed(lead, verdict)
                elif attempt := await drafts.next(lead, verdict):  # replay or model, then checks
                    break
            else:
                return drafts.give_up()
        if attempt.outcome == "refused":
            continue
        if attempt.outcome == "proposed":
            return case.propose(attempt)
        async with on_trial(case, attempt) as trial:  # on the way out, restores unless kept
            result = await write_gate.judge(trial)  # back up, apply, test, restart, watch
            if result.verdict == "held":
                result = await outcomes.keep(trial, result)  # and learn, given evidence
            if result.verdict != "held":
                drafts.failed(outcomes.discard(trial, result))
    return None


async def _unfinished(case: Case) -> Attempt | None:
    if taken_over := case.desk.trials.get(case.id):
        return taken_over.attempt
    if edits.edited_files(case) or case.journal.exposed():
        async with restoring.clean_tree(case.desk, case.incident.root):
            pass  # What looked like an edit may have been another incident's trial.
    edit = await edits.persons_attempt(case)
    waiting = case.journal.attempts(case.id, "proposed", "queued", "interrupted")
    for attempt in reversed(waiting):
        if edit and attempt.number == edit.number:
            continue
        if (
            attempt.drafter == "person"
            or edits.edited_files(case)
            or not stands_on_disk(case, attempt)
        ):
            why = "the file has changed since"
        elif not (why := outdated(case, attempt)):
            if attempt.outcome != "proposed" and lacks_approval(case, attempt):
                return case.journal.revise(attempt, outcome="proposed", was_proposed=True)
            return attempt
        with case.journal.store.transaction():
            case.journal.revise(attempt, outcome="stale", reason=why)
            case.update(state="healing", reason=why)
    return edit
