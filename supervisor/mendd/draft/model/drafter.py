"""From a crash to a draft, through the first model that answers."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from mendd.base.worker import Workers
from mendd.config.model import Model
from mendd.config.secrets import secrets_of_model
from mendd.draft.model.answer import read_answer
from mendd.draft.model.calls import Call, ask
from mendd.draft.model.prompt import Feedback, write_prompt
from mendd.draft.model.region import find_regions
from mendd.draft.types import Declined, Draft, Site
from mendd.store.precedent import Precedent

NO_PRECEDENT = "there is no precedent for this crash, so the draft is the model's own guess"
_AFTER_DAILY_LIMIT = 3600  # seconds


class Unavailable(Struct, frozen=True):
    """No model answered. That says nothing about the crash, so it may be tried again later."""

    reason: str
    retry_after: float | None = None  # seconds; None where only a person can help


async def draft_with_model(
    settings: Model,
    site: Site,
    precedents: Sequence[Precedent],
    *,
    source_workers: Workers,
    model_workers: Workers,
    secrets: Sequence[str] = (),
    hint: str = "",
    feedback: Sequence[Feedback] = (),
    guidance: Sequence[str] = (),
    may_call: Callable[[], bool],
    on_call: Callable[[Call], None],
) -> Draft | Declined | Unavailable:
    secrets = (*secrets, *secrets_of_model(settings))
    regions = await source_workers.call(find_regions, site, secrets)
    if isinstance(regions, Declined):
        return regions
    shown = precedents[: settings.examples]
    messages = await source_workers.call(
        write_prompt,
        site,
        regions,
        shown if precedents else None,
        secrets=secrets,
        hint=hint,
        send_values=settings.send_values,
        feedback=feedback,
        guidance=guidance,
    )
    reply = await ask_in_turn(
        settings, messages, secrets, may_call=may_call, on_call=on_call, workers=model_workers
    )
    if isinstance(reply, Unavailable):
        return reply
    name, answer = reply
    examples = [precedent.after for precedent in shown]
    change = await source_workers.call(read_answer, answer, regions, examples)
    if isinstance(change, Declined):
        return Declined(f"{name}: {change.reason}")
    return _draft(site, *change, name, shown or precedents, len(shown))


async def ask_in_turn(
    settings: Model,
    messages: list[dict[str, str]],
    secrets: Sequence[str],
    *,
    may_call: Callable[[], bool],
    on_call: Callable[[Call], None],
    workers: Workers | None = None,
) -> tuple[str, str] | Unavailable:
    """The name and the answer of the first model that gives one."""
    problems, waits = [], list[float]()
    for name in settings.models:
        if not may_call():
            problems.append("the limit on model calls for the day is reached")
            waits += [_AFTER_DAILY_LIMIT] * bool(settings.calls_per_day)
            break
        call, answer = await ask(settings, name, messages, secrets, workers)
        on_call(call)
        if not call.problem:
            return name, answer
        problems.append(f"{name}: {call.problem}")
        waits += filter(None, [call.retry_after])
    return Unavailable("; ".join(problems) or "no model is configured", min(waits, default=None))


def _draft(
    site: Site, file: str, after: str, model: str, basis: Sequence[Precedent], shown: int
) -> Draft:
    return Draft(
        drafter="model",
        file=file,
        before=site.sources[file],
        after=after,
        precedents=tuple(precedent.id for precedent in basis),
        note=f"drafted by {model}, shown {shown or 'no'} precedent{'s' * (shown > 1)}",
        doubt="" if basis else NO_PRECEDENT,
    )
