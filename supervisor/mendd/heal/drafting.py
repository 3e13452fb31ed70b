"""Asking the drafters in turn, and making what they offer an attempt."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mendd.base.redact import redact
from mendd.base.worker import WorkerFailed, Workers
from mendd.config.model import Config, Model
from mendd.draft import worker
from mendd.draft.types import Declined, Draft
from mendd.heal import events
from mendd.heal.case import Case
from mendd.heal.targets import Target
from mendd.learn.rulebook import Rulebook
from mendd.store.incident import Attempt, Step
from mendd.store.precedent import Precedent

if TYPE_CHECKING:
    from mendd.draft.model import Call

MOST_ATTEMPTS = 40  # in one incident


class Unanswered(Declined, frozen=True):
    """No model answered, which uses up neither an attempt nor the precedents."""

    retry_after: float | None  # seconds; None if only a person can put it right


class Drafters:
    def __init__(self, config: Callable[[], Config], workers: Workers, rulebook: Rulebook) -> None:
        self._config, self._workers, self._rulebook = config, workers, rulebook
        self._model_workers: dict[Model, Workers] = {}

    def release(self) -> None:
        for workers in self._model_workers.values():
            workers.release()

    async def close(self) -> None:
        for workers in self._model_workers.values():
            await workers.close()

    async def offers(
        self,
        case: Case,
        target: Target,
        precedents: Sequence[Precedent],
        fresh: Sequence[Precedent],
    ) -> AsyncIterator[Attempt | Declined]:
        """Each attempt that has not been made before, or why there is none.

        `fresh` are those of the `precedents` that have not been used up on this code.
        """
        asked = case.incident.request and not target.after
        try:
            for drafter in ("model",) if asked else self._config().heal.drafters:
                if drafter == "replay":
                    offers = self._replay(case, target, precedents, fresh)
                else:
                    offers = self._model(case, target, precedents, 1 if asked else MOST_ATTEMPTS)
                async for offer in offers:
                    yield offer
        except WorkerFailed as error:
            yield Declined(f"its code could not be worked on: {error}")

    async def _replay(
        self,
        case: Case,
        target: Target,
        precedents: Sequence[Precedent],
        fresh: Sequence[Precedent],
    ) -> AsyncIterator[Attempt | Declined]:
        """Repairs come first, then choices, and last the choices that replay has a doubt about."""
        case.send(events.Drafting())
        choices, declines, made = [], [], set()
        for precedent in fresh:
            tuning = case.precedents.tuning(precedent.id)
            drafts = await self._workers.call(worker.replay, target.site, precedent, tuning)
            if isinstance(drafts, Declined):
                declines.append(Declined(f"replay of {precedent.id} declined: {drafts.reason}"))
                case.say("declined", declines[-1].reason)
                continue
            for draft in drafts:
                if draft.guess and draft.after in made:  # Precedents of one family guess alike.
                    continue
                made.add(draft.after)
                offer = await self.examine(case, target, draft, precedents)
                if isinstance(offer, Attempt) and offer.steps[-1].choice:
                    choices.append((bool(draft.doubt), offer))
                else:
                    yield _unless_made_before(case, offer)
        for _, choice in sorted(choices, key=lambda pair: pair[0]):
            yield _unless_made_before(case, choice)
        if len(declines) == len(fresh):
            yield declines[0]

    async def _model(
        self, case: Case, target: Target, precedents: Sequence[Precedent], turns: int
    ) -> AsyncIterator[Attempt | Declined]:
        for _ in range(turns):
            if not (settings := self._config().model):
                return
            incident, limit = case.incident, settings.attempts_per_incident
            if incident.model_drafts >= limit and not incident.request:
                yield Declined(f"the model has had its {limit} attempts")
                return
            draft = await self._ask_model(case, target, precedents, settings)
            if isinstance(draft, Declined):
                case.say("declined", reason := f"the model gave no draft: {draft.reason}")
                yield replace(draft, reason=reason)
                return
            yield _unless_made_before(case, await self.examine(case, target, draft, precedents))

    async def _ask_model(
        self, case: Case, target: Target, precedents: Sequence[Precedent], settings: Model
    ) -> Draft | Declined:
        from mendd.draft.model import Feedback, Unavailable, draft_with_model, model_workers

        incident, calls = case.send(events.Drafting(by_model=True)), list[int]()

        def may_call() -> bool:
            call = case.journal.begin_model_call(case.service, case.id, settings.calls_per_day)
            calls.extend(filter(None, [call]))
            return call is not None

        def on_call(call: "Call") -> None:
            tokens = call.prompt_tokens + call.completion_tokens
            case.journal.end_model_call(calls[-1], call.model, call.problem, tokens, call.cost)
            case.say("model", f"{call.model}: {call.problem or 'answered'} ({call.seconds:.1f} s)")

        failed = (
            a for a in incident.attempts if a.outcome in ("refused", "rolled-back", "rejected")
        )
        earlier = [a for a in failed if len(a.steps) == len(target.steps) + 1]
        result = await draft_with_model(
            settings,
            target.site,
            precedents,
            source_workers=self._workers,
            model_workers=self._model_workers.setdefault(settings, model_workers(settings)),
            secrets=case.secrets,
            hint=incident.request.why if incident.request else "",
            feedback=[Feedback(a.diff, a.reason, _failed_rehearsal(a)) for a in earlier],
            guidance=await self._rulebook.guidance(self._workers, case.spec, target.site),
            may_call=may_call,
            on_call=on_call,
        )
        if isinstance(result, Unavailable):
            return Unanswered(result.reason, result.retry_after)
        case.send(events.ModelCalled())
        return result

    async def examine(
        self, case: Case, target: Target, draft: Draft, precedents: Sequence[Precedent]
    ) -> Attempt | Declined:
        """Put a draft through the checks and the rules, and tell whether it is a repair."""
        original, secrets, request = target.files[draft.file], case.secrets, case.incident.request
        found = await self._workers.call(worker.examine, draft, original, target.site, precedents)
        if isinstance(found, Declined):
            return found
        refusal = await self._rulebook.objection(self._workers, case.spec, draft) or found.refusal
        offered = draft.drafter == "proposal"
        reservations = (
            "" if draft.precedents else draft.note if offered else "there is no precedent for it",
            f"{request.by} asked for it" if request else "",
            found.risk,
        )
        nature, uncovered_in = found.nature, target.uncovered_in
        with case.journal.store.transaction():
            before, after = map(case.journal.keep_blob, (original, found.data))
        step = Step(
            file=draft.file,
            before=before,
            after=after,
            crash=target.crash,
            drafter=draft.drafter,
            precedents=draft.precedents,
            choice=nature.choice,
            decides=redact(nature.decides, secrets),
            change=nature.change,
            equivalent_to=nature.equivalent_to,
            only_proposed=redact("; ".join(filter(None, reservations)), secrets),
            failed_before=uncovered_in.uncovered_by if uncovered_in else "",
        )
        kind = "a choice" if nature.choice else "a repair"
        reason = f"it is {kind}, since {nature.why}"
        if uncovered_in and uncovered_in.choice and not nature.choice:
            reason = "an earlier step of it is a choice"
        attempt = Attempt(
            incident=case.id,
            at=time.time(),
            drafter=draft.drafter,
            outcome="refused" if refusal else "queued",
            reason=redact(refusal or reason, secrets),
            note=redact(draft.note, secrets),
            root=case.tree.root,
            user=case.spec.user,
            steps=(*target.steps, step),
            diff="",
        )
        return await with_diff(attempt, case, self._workers)


async def with_diff(attempt: Attempt, case: Case, workers: Workers) -> Attempt:
    blob = case.journal.blob
    files = {file: (blob(old), blob(new)) for file, (old, new) in attempt.files.items()}
    return replace(attempt, diff=await workers.call(worker.diff, files, case.secrets))


def _failed_rehearsal(attempt: Attempt) -> str:
    rehearsal = attempt.rehearsal
    return rehearsal.after if rehearsal and rehearsal.verdict == "fails" else ""


def _unless_made_before(case: Case, offer: Attempt | Declined) -> Attempt | Declined:
    attempts = case.incident.attempts
    if isinstance(offer, Declined):
        return offer
    if len(attempts) >= MOST_ATTEMPTS:
        return Declined(f"the limit of {MOST_ATTEMPTS} attempts has been reached")
    tried = (a for a in attempts if a.outcome in ("extended", "inconclusive"))
    if earlier := case.journal.barred(offer) or next(
        (a for a in tried if a.patch == offer.patch), None
    ):
        place = f"incident {earlier.incident}, attempt {earlier.number}"
        return Declined(f"the only draft was {earlier.outcome} before ({place})")
    return offer
