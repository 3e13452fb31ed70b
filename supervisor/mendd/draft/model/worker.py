"""One call to one model through litellm, which only a worker may import."""

import asyncio
import functools
import os
from typing import Any

from mendd.base.redact import secrets_in

_NO_KEY = "none"  # litellm insists on a key, and would otherwise go looking for one


def complete(request: dict[str, Any]) -> dict[str, Any]:
    if request["api_base"]:
        _forget_credentials()
        request["api_key"] = request["api_key"] or _NO_KEY
    # Otherwise it loads any .env that it finds, and downloads price lists.
    os.environ.update(
        LITELLM_MODE="PRODUCTION", LITELLM_OFFLINE_MODE="true", LITELLM_LOCAL_MODEL_COST_MAP="true"
    )
    import litellm

    litellm.suppress_debug_info = True
    call = litellm.acompletion(**request, max_retries=0, num_retries=0, drop_params=True)
    try:
        return _reply(_loop().run_until_complete(asyncio.wait_for(call, request["timeout"])))
    except (TimeoutError, litellm.exceptions.Timeout):
        return {"problem": f"no answer within {request['timeout']:g} s"}
    except Exception as error:  # providers raise classes with nothing in common
        return {"problem": str(error).replace("litellm.", "") or type(error).__name__}


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls: litellm keeps its clients, and tasks that `asyncio.run` would wait for."""
    return asyncio.new_event_loop()


def _forget_credentials() -> None:
    """Keys in the environment are for their providers, not for whatever `api_base` names."""
    for name, value in list(os.environ.items()):
        is_secret = secrets_in({name: value}) and not name.lower().endswith("_proxy")
        if is_secret or name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_")):
            del os.environ[name]


def _reply(response: Any) -> dict[str, Any]:
    choice = response.choices[0] if response.choices else None
    text = (choice.message.content if choice else None) or ""
    usage = getattr(response, "usage", None)
    problem = ""
    if choice and choice.finish_reason == "length":
        problem = "the answer was cut off; raise model.max_tokens"
    elif choice and choice.finish_reason == "content_filter":
        problem = "the provider's filter refused to answer"
    elif not text.strip():
        problem = "the answer was empty"
    return {
        "text": text,
        "problem": problem,
        "prompt_tokens": getattr(usage, "prompt_tokens", 0) or 0,
        "completion_tokens": getattr(usage, "completion_tokens", 0) or 0,
        "cost": response._hidden_params.get("response_cost"),
    }
