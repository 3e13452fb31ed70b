"""One incident, from the read gate to a kept fix or a person.

All that the flow knows is in the journal, so it can be cancelled at any `await`, or killed at any
instant, and simply be run again.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from mendd.base.redact import redact
from mendd.base.worker import Workers
from mendd.config.model import Config
from mendd.draft.types import Declined
from mendd.heal import commands, edits, events, learning, read_gate, write_gate
from mendd.heal.case import Case
from mendd.heal.drafting import Drafters, Unanswered
from mendd.heal.errors import Errors
from mendd.heal.evidence import evidence
from mendd.heal.permission import permission_for, unappliable
from mendd.heal.rehearsing import Rehearsals
from mendd.heal.targets import Target, outdated, stands_on_disk, targets
from mendd.heal.trial import Trial, Trials
from mendd.home import Home
from mendd.store.bank import Bank
from mendd.store.incident import READY, UNTRIED, Attempt, Gate, Why


@dataclass(frozen=True)
class Flow:
    home: Home
    config: Callable[[], Config]
    bank: Callable[[], Bank]
    drafters: Drafters
    trials: Trials
    workers: Workers
    errors: Errors

    async def mend(self, case: Case) -> None:
        search, rehearsals = Search(self, case), Rehearsals(case)
        while case.is_open:
            if case.id not in self.trials.active and not await self._catch_up(case):
                return
            incident = case.incident
            attempt = incident.latest_if(*UNTRIED, "trial")
            if not attempt and incident.reproduced is None:
                await rehearsals.reproduce()
            elif not attempt:
                case.send(found := await search.next())  # the read gate, a draft, and the checks
                if isinstance(found, events.Exhausted):
                    return
            elif attempt.outcome in READY and not (attempt.rehearsal or attempt.approved_by):
                case.send(await rehearsals.latest(self.config().memory))
            elif attempt.outcome == "trial" or (allowed := permission_for(case)).verdict == "yes":
                async with self.trials.of(case) as trial:  # on the way out, reverts unless kept
                    await self._try(trial)
            elif allowed.verdict == "if-provoked":
                async with self.trials.clean_tree(attempt.root):
                    case.send(await commands.provoke(case, self.errors.hear_out))
            else:
                case.send(events.Withheld(allowed.reason, bool(unappliable(attempt))))
                return

    async def _try(self, trial: Trial) -> None:
        case, memory = trial.case, self.config().memory
        if trial.run is None and not case.attempt.by_person:
            # It may have waited a day for this run, so what vouches for it is asked again.
            is_needed = case.attempt.choice or not evidence(case.incident, case.spec)
            if is_needed and not case.attempt.provoked:
                case.send(await commands.provoke(case, self.errors.hear_out))
            if permission_for(case).verdict != "yes":
                return
        verdict = await write_gate.judge(trial, self.errors.hear_out)
        if isinstance(verdict, events.Held):
            verdict = await learning.weigh(trial, verdict, memory, self.workers)
        incident = case.send(write_gate.final(trial, verdict, memory))
        if incident.latest_if("kept"):
            trial.remedy.keep()

    async def _catch_up(self, case: Case) -> bool:
        """Take in what has happened to the files. False if they are not to be touched now."""
        if case.edited_files() or self.trials.abandoned():
            async with self.trials.clean_tree(case.incident.root):
                pass  # What looked like an edit may have been another incident's trial.
        if occupied := edits.foreign_trial(case):
            case.send(occupied)
            return False
        await edits.notice(case, self.workers)
        if waiting := case.incident.latest_if(*UNTRIED):
            fits = waiting.by_person or (stands_on_disk(case, waiting) and not case.edited_files())
            if why := outdated(case, waiting) if fits else "the file has changed since":
                case.send(events.Outdated(why))
        return True


class Search:
    """The drafts of one pass over an incident. Each drafter picks up where it left off."""

    def __init__(self, flow: Flow, case: Case) -> None:
        self._flow, self._case = flow, case
        self._offers: dict[object, AsyncIterator[Attempt | Declined]] = {}
        self._recalled: set[str] = set()
        self._used: set[str] = set()
        self._retry_after: float | None = None
        self._why_none: dict[int, tuple[Why, str]] = {}  # by `Target.after`

    async def next(self) -> events.Drafted | events.Exhausted:
        for target in targets(self._case, self._flow.home):
            if attempt := await self._attempt_for(target):
                return events.Drafted(attempt)
        why, reason = self._why_none[0]
        further = self._why_none.get(len(self._case.incident.attempts) or -1, ("", ""))[1]
        return events.Exhausted(why, reason, further, tuple(self._used), self._retry_after)

    async def _attempt_for(self, target: Target) -> Attempt | None:
        case, verdict = self._case, await self._consult_gate(target)
        asked = case.incident.request and not target.after
        if not verdict.open and not asked:
            self._why_none[target.after] = "gate-closed", verdict.reason
            return None
        if target.obstacle:
            self._why_none[target.after] = "off-limits", target.obstacle
            return None
        if (key := (target.after, *target.files.values())) not in self._offers:
            exhausted, found = case.incident.exhausted, verdict.precedents
            fresh = {mark: p for p in found if (mark := f"{target.after}:{p.id}") not in exhausted}
            self._why_none[target.after] = "no-draft", "the precedents have nothing more to offer"
            if not fresh and not asked:
                if not target.after and case.incident.state == "needs-human":
                    self._why_none[0] = case.incident.why, case.incident.reason
                return None
            self._used.update(fresh)
            self._offers[key] = self._flow.drafters.offers(case, target, found, [*fresh.values()])
        async for offer in self._offers[key]:
            if isinstance(offer, Attempt):
                return offer
            self._why_none[target.after] = "no-draft", redact(offer.reason, case.secrets)
            if isinstance(offer, Unanswered):
                self._used, self._retry_after = set(), offer.retry_after
        return None

    async def _consult_gate(self, target: Target) -> read_gate.Verdict:
        case, crash = self._case, target.crash
        if crash.fingerprint not in self._recalled:  # What other hosts know, once in a pass.
            self._recalled.add(crash.fingerprint)
            await self._flow.bank().recall(crash, case.service, case.secrets)
        project = self._flow.config().memory.project
        recalled = case.precedents.recall(crash, project=project, service=case.service)
        verdict = read_gate.judge(crash, recalled)
        if not target.after:
            ids = tuple(found.id for found in verdict.precedents)
            case.send(events.Gated(Gate(verdict.open, verdict.reason, ids)))
        return verdict
