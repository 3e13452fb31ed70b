"""One call to one model through litellm, which only a worker may import."""

import asyncio
import contextlib
import functools
import os
import re
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

from mendd.base.redact import secrets_in
from mendd.config.model import Model

USUAL_WAIT = 60  # seconds, where a busy or unreachable provider names no time
MOST_WAIT_IN_CALL = 20  # seconds in all; for longer, the caller is told to come back
MOST_REQUESTS = 6  # in one call
TOKENS, THINKING_TOKENS = 2048, 16_384  # the longest answer, unless `max_tokens` is set

_NO_KEY = "none"  # litellm insists on a key, and would otherwise go looking for one
_CUT_OFF = "the answer was cut off; raise model.max_tokens"
_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_")
_NO_CREDENTIAL = re.compile(r"_(?:VERSION|REGION|REGION_NAME|API_TYPE|CA_BUNDLE)$")


def complete(settings: Model, name: str, messages: list[dict[str, str]]) -> dict[str, Any]:
    """The answer's `text`, and the fields of a `Call`."""
    if settings.api_base:
        _forget_credentials()
    _litellm()  # Importing it is no part of the model's time.

    async def ask() -> dict[str, Any]:
        async with asyncio.timeout(settings.timeout):
            return await _ask(settings, name, messages)

    try:
        return _loop().run_until_complete(ask())
    except (TimeoutError, _litellm().Timeout):
        return {"problem": f"no answer within {settings.timeout:g} s", "retry_after": USUAL_WAIT}
    except Exception as error:  # providers raise classes with nothing in common
        status = getattr(error, "status_code", None) or 0
        wait = _retry_after(error) or USUAL_WAIT if status in (408, 429) or status >= 500 else None
        problem = str(error).replace("litellm.", "") or type(error).__name__
        return {"problem": problem, "retry_after": wait}


def key_for(settings: Model, name: str) -> str | None:
    """`api_key` is for `api_base`, or else for the first model's provider, and no other."""
    if settings.api_base:
        return settings.api_key or _NO_KEY
    return settings.api_key if _provider(name) == _provider(settings.models[0]) else None


async def _ask(settings: Model, name: str, messages: list[dict[str, str]]) -> dict[str, Any]:
    """A name does not tell what a model takes, so what mendd chose gives way to each refusal."""
    options = settings.options_for(name)
    thinks = bool(options.keys() & {"reasoning_effort", "thinking", "think"})
    thinks = thinks or _litellm().supports_reasoning(name)
    limit_key, temperature = "max_tokens", {"temperature": 0}
    patience = min(MOST_WAIT_IN_CALL, settings.timeout / 2)
    spent = {"prompt_tokens": 0, "completion_tokens": 0, "cost": None}
    for left in reversed(range(MOST_REQUESTS)):
        fixed = options.get("max_completion_tokens")
        limit = fixed or settings.max_tokens or (THINKING_TOKENS if thinks else TOKENS)
        chosen = temperature | ({} if fixed else {limit_key: limit})
        try:
            reply, thought = await _request(settings, name, messages, chosen | options)
        except Exception as error:
            refused = str(error) if getattr(error, "status_code", None) in (400, 422) else ""
            if not left:
                raise
            if "max_completion_tokens" in refused and limit_key == "max_tokens" and not fixed:
                limit_key, thinks = "max_completion_tokens", True
            elif "temperature" in refused.lower() and temperature:
                temperature = {}
            elif (wait := _retry_after(error)) and wait <= patience:
                patience -= wait
                await asyncio.sleep(wait)
            else:
                raise
            continue
        spent = {
            key: so_far + (reply[key] or 0) if so_far else reply[key]
            for key, so_far in spent.items()
        }
        if thinks or fixed or settings.max_tokens or not (thought and reply["problem"] == _CUT_OFF):
            break
        thinks = True
    return reply | spent


async def _request(
    settings: Model, name: str, messages: list[dict[str, str]], options: dict[str, Any]
) -> tuple[dict[str, Any], bool]:
    """The reply, and whether the model spent tokens on thinking."""
    litellm, endings = _litellm(), list[str]()
    # litellm drops what it does not know a model to take. That is not for a person's settings.
    known = litellm.get_supported_openai_params(name) or ()
    unknown = [key for key in settings.options_for(name) if key not in known]
    insisted = [key for key in unknown if key in litellm.OPENAI_CHAT_COMPLETION_PARAMS]
    response = await litellm.acompletion(
        **{"drop_params": True, "allowed_openai_params": insisted} | options,
        model=name,
        messages=messages,
        api_base=settings.api_base,
        api_key=key_for(settings, name),
        timeout=settings.timeout,
        max_retries=0,
        num_retries=0,
        client=_ollama_client(endings) if name.startswith("ollama/") else None,
    )
    choice = response.choices[0] if response.choices else None
    text = (choice.message.content if choice else None) or ""
    usage, problem = getattr(response, "usage", None), ""
    if (choice and choice.finish_reason == "length") or "length" in endings:
        problem = _CUT_OFF
    elif choice and choice.finish_reason == "content_filter":
        problem = "the provider's filter refused to answer"
    elif not text.strip():
        problem = "the answer was empty"
    reply = {
        "text": text,
        "problem": problem,
        "prompt_tokens": getattr(usage, "prompt_tokens", 0) or 0,
        "completion_tokens": getattr(usage, "completion_tokens", 0) or 0,
        "cost": response._hidden_params.get("response_cost"),
    }
    hidden = getattr(getattr(usage, "completion_tokens_details", None), "reasoning_tokens", 0)
    shown = choice and getattr(choice.message, "reasoning_content", None)
    return reply, bool(hidden or shown or not text.strip() or text.lstrip().startswith("<think"))


def _ollama_client(endings: list[str]) -> Any:
    """One that notes why each answer ended. For `ollama/`, litellm always says "stop"."""
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

    async def note(response: Any) -> None:
        if response.is_success:
            await response.aread()
            endings.append(response.json().get("done_reason"))

    return AsyncHTTPHandler(event_hooks={"response": [note]})


def _retry_after(error: Exception) -> float | None:
    """The seconds that the provider asked for, from one second up to a day."""
    found = getattr(error, "litellm_response_headers", None) or {}
    headers = {name.lower(): value for name, value in found.items()}
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readers:
        with contextlib.suppress(KeyError, ValueError):
            return min(max(1, read()), 86_400)
    return None


def _provider(name: str) -> str:
    try:
        return str(_litellm().get_llm_provider(name)[1])
    except _litellm().BadRequestError:  # It cannot tell, so the name is like no other.
        return name


@functools.cache
def _litellm() -> Any:
    # Otherwise it loads any .env that it finds, and downloads price lists.
    os.environ.update(
        LITELLM_MODE="PRODUCTION", LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="true"
    )
    import litellm

    litellm.suppress_debug_info = True
    return litellm


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls: litellm keeps its clients, and tasks that `asyncio.run` would wait for."""
    return asyncio.new_event_loop()


def _forget_credentials() -> None:
    """Keys in the environment are for their providers, not for whatever `api_base` names."""
    for name, value in list(os.environ.items()):
        is_secret = secrets_in({name: value}) and not name.lower().endswith("_proxy")
        if is_secret or (name.startswith(_PROVIDERS) and not _NO_CREDENTIAL.search(name)):
            del os.environ[name]
