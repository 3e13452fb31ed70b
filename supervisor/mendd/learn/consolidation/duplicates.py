"""Copies of one fix: merging them, and noticing one that has worked in several services."""

import time
from collections import defaultdict
from collections.abc import Hashable

from mendd.config.model import Scope
from mendd.crash.kinds import kinds_of
from mendd.draft.replay import replay
from mendd.draft.types import Draft, Site
from mendd.learn.variants import same_code
from mendd.protocol.upkeep import Merge, Proposal
from mendd.store.bank.labels import audience
from mendd.store.database import PAUSE, Store
from mendd.store.journal import Journal
from mendd.store.precedent import Precedent
from mendd.store.precedents import Precedents
from mendd.store.ranking import fix_of

_MOST_COMPARED = 8  # older precedents that one is tried against, so the work stays linear


def merge_duplicates(store: Store) -> list[Merge]:
    """Into the oldest, where both apply in the same place and each replays the other's fix."""
    precedents, merges = Precedents(store), []
    survivors: defaultdict[Hashable, list[Precedent]] = defaultdict(list)
    for each in reversed(precedents.all()):
        place = audience(each.scope, each.project, each.service)
        older = survivors[place, _lesson(each)]
        twin = next((one for one in older[:_MOST_COMPARED] if _are_alike(one, each)), None)
        if twin and precedents.merge(each.id, twin.id):
            merges.append(Merge(each.id, twin.id))
            time.sleep(PAUSE)
        else:
            older.append(each)
    return merges


def wider_scopes(store: Store) -> list[Proposal]:
    """For each fix that was proven in several services, and that no copy yet takes further."""
    precedents, journal = Precedents(store), Journal(store)
    worked: defaultdict[str, set[str]] = defaultdict(set)
    for attempt in journal.with_outcome("kept"):
        if (incident := journal.incident(attempt.incident)).proven:
            for id in (*attempt.precedents, *attempt.learned):
                worked[precedents.survivor(id)].add(incident.service)
    copies: defaultdict[Hashable, list[Precedent]] = defaultdict(list)
    for each in reversed(precedents.all()):
        copies[_lesson(each)].append(each)
    proposals = []
    for group in copies.values():
        services = sorted({service for each in group for service in worked[each.id]})
        if len(services) > 1 and all(each.scope != "fleet" for each in group):
            best = max(group, key=lambda each: (each.scope == "project", each.wins - each.losses))
            scope: Scope = "fleet" if best.scope == "project" else "project"
            command = f"mendd precedents scope {best.id} {scope}"
            proposals.append(
                Proposal(precedent=best.id, scope=scope, services=services, command=command)
            )
    return proposals


def _lesson(precedent: Precedent) -> Hashable:
    return tuple(kind.key for kind in kinds_of(precedent.crash)), fix_of(precedent)


def _are_alike(one: Precedent, other: Precedent) -> bool:
    if one.crash.runtime != "python":  # which replay cannot read
        return (one.before.split(), one.after.split()) == (
            other.before.split(),
            other.after.split(),
        )
    return _replays(one, other) and _replays(other, one)


def _replays(teacher: Precedent, pupil: Precedent) -> bool:
    draft = replay(Site(crash=pupil.crash, sources={pupil.crash.file or "": pupil.before}), teacher)
    return isinstance(draft, Draft) and not draft.doubt and same_code(draft.after, pupil.after)
