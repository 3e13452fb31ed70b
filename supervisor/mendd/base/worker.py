"""Short-lived processes for whatever is heavy to import: one JSON request, one JSON answer."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from mendd.base.text import one_line
from mendd.errors import MenddError


class WorkerFailed(MenddError):
    """The worker died, or ran out of time."""


async def call_worker(module: str, request: Any, timeout: float) -> Any:
    """Run `module`, which calls `serve`. The worker never outlives this call."""
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", module, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except OSError as error:
        raise WorkerFailed(f"the worker could not start: {error.strerror}") from error
    try:
        async with asyncio.timeout(timeout):
            answer, errors = await process.communicate(json.dumps(request).encode())
        return json.loads(answer)
    except TimeoutError:
        raise WorkerFailed(f"no answer within {timeout:g} s") from None
    except ValueError:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise WorkerFailed(f"the worker died: {one_line(last) or process.returncode}") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def serve(handle: Callable[[Any], Any]) -> None:
    """The worker's side. Whatever a library prints goes to stderr, clear of the answer."""
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        os.nice(5)  # services come first
        json.dump(handle(json.load(sys.stdin)), answer)
    os._exit(0)  # a library's stray thread must not keep the caller waiting
