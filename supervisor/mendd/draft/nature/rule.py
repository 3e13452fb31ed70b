"""The short list of what is safe. A draft is a choice until it is shown to be a repair."""

from collections.abc import Mapping, Sequence

from mendd.crash.model import Crash
from mendd.draft.nature.conditions import contradiction, holds
from mendd.draft.nature.digest import digest
from mendd.draft.nature.facts import Facts, facts_of
from mendd.draft.nature.wording import decision
from mendd.draft.types import Draft, Nature
from mendd.store.precedent import Precedent

_UNVOUCHED = "it does more than rename what is gone, and nobody vouches for it"


def nature_of(
    draft: Draft,
    crash: Crash,
    precedents: Sequence[Precedent],
    shapes: Mapping[str, str] | None = None,
) -> Nature:
    """`precedents` are all that opened the gate. A person's edit stands as its own precedent.

    `shapes` are the recorded types of the culprit frame's variables.
    """
    facts = Facts(draft.before, draft.after, crash, draft.file)
    own = [each for each in precedents if each.id in draft.precedents]
    followed = [each for each in own if facts.follows(each)]
    change = digest(facts)
    recorded = (shapes or {}) if draft.file == crash.file else {}

    objection = _unfaithful(draft, facts, own, followed) or contradiction(facts, recorded)
    if not objection:
        for each in followed:
            if (
                each.meaning == "equivalent"
                and facts.same_fault(each)
                and holds(each, facts, recorded)
            ):
                why = "it follows a precedent that is vouched for as equivalent"
                return Nature(choice=False, why=why, change=change, equivalent_to=each.id)
        if not (objection := _not_a_plain_rename(facts, followed, precedents)):
            return Nature(choice=False, why="it only renames what is gone", change=change)
    return Nature(choice=True, why=objection, decides=decision(facts, precedents), change=change)


def _unfaithful(
    draft: Draft, facts: Facts, own: Sequence[Precedent], followed: Sequence[Precedent]
) -> str:
    """Every repair makes its precedent's change, wherever that is needed, and no other."""
    if draft.doubt:
        return draft.doubt
    if own and all(each.meaning == "choice" for each in followed or own):
        return "its precedent is marked as a choice"
    if not facts.change.edits:
        return "it makes no change to the code that mendd can compare"
    if not followed and (draft.drafter != "person" or draft.precedents):
        # To follow a precedent exactly would not have helped, unless that can ground a repair.
        grounds = (each.meaning == "equivalent" or facts_of(each).only_renames for each in own)
        if facts.only_renames or any(grounds):
            return "it is not shown to make exactly its precedent's change"
        return _UNVOUCHED
    if facts.leftover:
        return f"it leaves the same missing name on line {facts.leftover}"
    return ""


def _not_a_plain_rename(
    facts: Facts, followed: Sequence[Precedent], precedents: Sequence[Precedent]
) -> str:
    """With nobody to vouch for it, the change must speak for itself."""
    if any(each.meaning == "choice" and facts.overlaps(each) for each in precedents):
        return "it makes a change that a precedent marks as a choice"
    if any(each.condition and facts.overlaps(each) for each in precedents):
        return "its precedent is equivalent only on a condition that is not met here"
    if not facts.only_renames:
        return _UNVOUCHED
    if facts.changes_unit:
        return "the old name and the new do not state the same unit"
    if not facts.never_worked:
        return "it changes a line that may be right for other input"
    if facts.is_python_2:
        return "it mends one trace of Python 2, and the rest of the file may be Python 2 too"
    if followed and not any(map(facts.is_about, followed)):
        return "its precedent is about something else, and does not show what became of this"
    return ""
