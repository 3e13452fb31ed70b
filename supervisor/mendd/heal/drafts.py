"""Asking the drafters in turn, and putting what they offer through the checks."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from mendd.base.redact import redact
from mendd.code import diffs, encoding
from mendd.config.model import Model
from mendd.draft.types import Declined, Draft
from mendd.heal.desk import Case
from mendd.heal.leads import Lead
from mendd.heal.read_gate import Verdict
from mendd.store.incident import Attempt, Outcome, Step, digest
from mendd.store.journal import DAY
from mendd.store.precedent import Precedent

MOST_ATTEMPTS = 40  # in one incident
_MODEL_TURNS = 2  # for one crash in one version of the code: a draft, and one after feedback
_NOT_AGAIN: tuple[Outcome, ...] = ("extended", "inconclusive")


class Drafts:
    """The drafts of one pass over an incident. Each drafter picks up where it left off."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._offers: dict[tuple[int, str], AsyncIterator[Draft]] = {}
        self._recalled: set[str] = set()
        self._used: set[str] = set()
        self._why_none: dict[int, str] = {}
        self._last_failure = ""

    async def recall(self, lead: Lead) -> None:
        """Bring in what other hosts know of this kind of crash, once in a pass."""
        if lead.crash.fingerprint not in self._recalled:
            self._recalled.add(lead.crash.fingerprint)
            await self._case.desk.bank.recall(lead.crash, self._case.service, self._case.secrets)

    async def next(self, lead: Lead, verdict: Verdict) -> Attempt | None:
        """The next attempt, checked and written to the journal, or None if there are no more."""
        key = (lead.after, digest(b"".join(lead.files.values())))
        if lead.obstacle:
            self._why_none[lead.after] = lead.obstacle
            return None
        if len(self._case.journal.attempts(self._case.id)) >= MOST_ATTEMPTS:
            self._why_none[lead.after] = f"the limit of {MOST_ATTEMPTS} attempts has been reached"
            return None
        if key not in self._offers:
            self._offers[key] = self._drafts(lead, verdict.precedents)
        async for draft in self._offers[key]:
            if attempt := await self._checked(lead, draft):
                return attempt
        return None

    def closed(self, lead: Lead, verdict: Verdict) -> None:
        self._why_none[lead.after] = verdict.reason

    def failed(self, reason: str) -> None:
        self._last_failure = reason or self._last_failure

    def give_up(self) -> None:
        """Hand the incident to a person, with the most telling reason."""
        incident = self._case.incident
        self._case.update(spent=tuple(sorted({*incident.spent, *self._used})))
        if self._last_failure:
            beyond = [why for after, why in self._why_none.items() if after]
            self._case.escalate("; ".join([self._last_failure, *beyond[-1:]]))
        elif incident.state != "needs-human" or self._used or not self._was_tried():
            self._case.escalate(self._why_none.get(0) or incident.reason)

    def _was_tried(self) -> bool:
        """If so, the reason that is already there says more than a closed gate would."""
        return bool(self._case.journal.attempts(self._case.id))

    async def _drafts(self, lead: Lead, precedents: Sequence[Precedent]) -> AsyncIterator[Draft]:
        case, incident = self._case, self._case.incident
        if incident.request and not lead.after:
            async for draft in self._from_model(lead, precedents, turns=1):
                yield replace(draft, doubt=draft.doubt or f"{incident.request.by} asked for it")
            return
        fresh = [found for found in precedents if f"{lead.after}:{found.id}" not in incident.spent]
        if not fresh:
            return
        self._used.update(f"{lead.after}:{found.id}" for found in fresh)
        self._why_none[lead.after] = "the drafters have nothing more to offer from the precedents"
        case.update(state="healing", reason="drafting a fix")
        for drafter in case.desk.config.heal.drafters:
            if drafter == "replay":
                offers = self._from_replay(lead, fresh)
            else:
                offers = self._from_model(lead, precedents, _MODEL_TURNS)
            async for draft in offers:
                yield draft

    async def _from_replay(self, lead: Lead, found: Sequence[Precedent]) -> AsyncIterator[Draft]:
        from mendd.draft.tuned import replay_tuned

        doubtful = []
        for rank, precedent in enumerate(found):
            tuning = self._case.desk.precedents.tuning(precedent.id)
            result = await asyncio.to_thread(replay_tuned, lead.site, precedent, tuning)
            if isinstance(result, Declined):
                self._case.say(
                    "declined", why := f"replay of {precedent.id} declined: {result.reason}"
                )
                if rank == 0:
                    self._why_none[lead.after] = why
            elif result.doubt:
                doubtful.append(result)
            else:
                yield result
        for draft in doubtful:
            yield draft

    async def _from_model(
        self, lead: Lead, precedents: Sequence[Precedent], turns: int
    ) -> AsyncIterator[Draft]:
        case = self._case
        for _ in range(turns):
            if not (settings := case.desk.config.model):
                return
            if (incident := case.incident).model_drafts >= settings.attempts_per_incident:
                limit = settings.attempts_per_incident
                self._why_none[lead.after] = f"the model has had its {limit} attempts"
                if not incident.request:
                    return
            result = await self._ask_model(settings, lead, precedents)
            if not isinstance(result, Draft):
                self._why_none[lead.after] = f"the model gave no draft: {result}"
                case.say("declined", self._why_none[lead.after])
                return
            yield result

    async def _ask_model(
        self, settings: Model, lead: Lead, precedents: Sequence[Precedent]
    ) -> Draft | str:
        from mendd.draft.model import Call, Feedback, draft_with_model

        case, store, incident = self._case, self._case.journal.store, self._case.incident
        calls: list[int] = []

        def may_call() -> bool:
            now = time.time()
            made = store.value("SELECT count(*) FROM model_calls WHERE at > ?", now - DAY)
            if made >= settings.calls_per_day:
                return False
            with store.transaction():
                query = (
                    "INSERT INTO model_calls (at, service, incident) VALUES (?, ?, ?) RETURNING id"
                )
                calls.append(store.value(query, now, case.service, case.id))
                case.update(model_drafts=incident.model_drafts + 1)
            return True

        def on_call(call: Call) -> None:
            query = (
                "UPDATE model_calls SET model = ?, problem = ?, tokens = ?, cost = ? WHERE id = ?"
            )
            tokens = call.prompt_tokens + call.completion_tokens
            store.run(query, call.model, call.problem, tokens, call.cost, calls[-1])
            case.say("model", f"{call.model}: {call.problem or 'answered'} ({call.seconds:.1f} s)")

        earlier = case.journal.attempts(case.id, "refused", "rolled-back", "rejected")
        last = next((a for a in reversed(earlier) if a.steps[:-1] == lead.steps), None)
        case.update(state="healing", reason="asking the model for a fix")
        result = await draft_with_model(
            settings,
            lead.site,
            precedents,
            secrets=case.secrets,
            hint=incident.request.why if incident.request else "",
            feedback=Feedback(last.diff, last.reason) if last else None,
            guidance=case.desk.counsel.guidance(case.spec, lead.site),
            may_call=may_call,
            on_call=on_call,
        )
        return result if isinstance(result, Draft) else result.reason

    async def _checked(self, lead: Lead, draft: Draft) -> Attempt | None:
        from mendd.draft.checks import check

        case, journal = self._case, self._case.journal
        try:
            data = encoding.encode(draft.after, lead.files[draft.file])
        except ValueError as error:
            self._why_none[lead.after] = f"the draft cannot be saved as {draft.file} is: {error}"
            return None
        attempt = self._attempt(lead, draft, data)
        tried = [a for a in journal.attempts(case.id, *_NOT_AGAIN) if a.patch == attempt.patch]
        if earlier := journal.barred(attempt) or next(iter(tried), None):
            place = f"incident {earlier.incident}, attempt {earlier.number}"
            self._why_none[lead.after] = f"the only draft was {earlier.outcome} before ({place})"
            return None
        finding = await asyncio.to_thread(check, draft, lead.crash)
        outcome, reason = self._route(finding.verdict, finding.reason, draft)
        if objection := await asyncio.to_thread(case.desk.counsel.objection, case.spec, draft):
            outcome, reason = "refused", objection
        attempt = replace(attempt, outcome=outcome, reason=redact(reason, case.secrets))
        with journal.store.transaction():
            journal.keep_blob(lead.files[draft.file])
            journal.keep_blob(data)
            attempt = journal.add(replace(attempt, was_proposed=outcome == "proposed"))
            case.update(request=None)
        basis = f"from {', '.join(draft.precedents)}" if draft.precedents else "with no precedent"
        case.say("drafted", f"{draft.drafter} drafted a fix for {draft.file} {basis}")
        if outcome == "refused":
            case.say("refused", f"the checks refused it: {reason}")
            self.failed(f"the checks refused the draft: {reason}")
        return attempt

    def _attempt(self, lead: Lead, draft: Draft, data: bytes) -> Attempt:
        step = Step(
            file=draft.file,
            before=digest(lead.files[draft.file]),
            after=digest(data),
            crash=lead.crash,
            drafter=draft.drafter,
            precedents=draft.precedents,
        )
        attempt = Attempt(
            incident=self._case.id,
            at=time.time(),
            drafter=draft.drafter,
            outcome="queued",
            note=draft.note,
            root=self._case.tree.root,
            user=self._case.spec.user,
            steps=(*lead.steps, step),
            diff="",
        )
        texts = {step.before: draft.before, step.after: draft.after}
        diff = "".join(
            diffs.diff(file, *(texts[d] if d in texts else self._case.desk.text(d) for d in pair))
            for file, pair in attempt.files.items()
        )
        return replace(attempt, diff=redact(diff, self._case.secrets))

    def _route(self, verdict: str, reason: str, draft: Draft) -> tuple[Outcome, str]:
        if verdict == "refuse":
            return "refused", reason
        doubts = [draft.doubt, reason if verdict == "propose" else ""]
        if not draft.precedents and "no precedent" not in draft.doubt:
            doubts.insert(0, "there is no precedent for it")
        if self._case.incident.wary:
            doubts.append("a person has stepped into this incident")
        if not any(doubts) and self._case.spec.heal == "auto":
            return "queued", reason
        return "proposed", "; ".join(filter(None, doubts)) or f'{reason}, and heal is "ask"'
