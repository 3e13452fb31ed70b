"""One call to one model, made in a worker, and its record."""

import time
from collections.abc import Sequence

from msgspec import Struct

from mendd.base.redact import redact
from mendd.base.text import one_line
from mendd.base.worker import WorkerFailed, Workers
from mendd.config.model import Model
from mendd.config.secrets import secrets_of_model
from mendd.draft.model.worker import USUAL_WAIT, complete

START_TIME = 60  # for importing litellm on a busy host; `timeout` is the model's alone
_MOST_AT_ONCE = 4  # each takes about 250 MB


class Call(Struct, frozen=True):
    model: str
    problem: str = ""  # empty on success
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None  # dollars, where the price is known
    seconds: float = 0
    retry_after: float | None = None  # seconds, for a problem that may pass by itself


def model_workers(settings: Model) -> Workers:
    """For these settings alone: a worker that has served an `api_base` has dropped other keys."""
    return Workers(_MOST_AT_ONCE, seconds=settings.timeout + START_TIME)


async def ask(
    settings: Model,
    name: str,
    messages: list[dict[str, str]],
    secrets: Sequence[str] = (),
    workers: Workers | None = None,
) -> tuple[Call, str]:
    """Without `workers`, one is started for this call."""
    began = time.monotonic()
    pool = workers or model_workers(settings)
    try:
        reply = await pool.call(complete, settings, name, messages)
    except WorkerFailed as error:
        reply = {"problem": str(error), "retry_after": USUAL_WAIT}
    finally:
        if not workers:
            await pool.close()
    text = reply.pop("text", "")
    problem = one_line(redact(reply.pop("problem"), (*secrets, *secrets_of_model(settings))), 300)
    return Call(name, problem, **reply, seconds=time.monotonic() - began), text


async def probe_model(settings: Model, name: str) -> Call:
    """Whether a model answers at all. It sends nothing of any service."""
    call, _ = await ask(settings, name, [{"role": "user", "content": "Reply with one word: OK"}])
    return call
