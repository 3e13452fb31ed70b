"""What runs inside a worker. It imports no asyncio, which would be a third of its start."""

import contextlib
import os
import pickle
import resource
import signal
import sys
import traceback

from mendd.base.text import one_line
from mendd.errors import MenddError

LENGTH = 8  # bytes before each message, which give its length


class WorkerFailed(MenddError):
    """The worker died, or ran out of time or memory."""


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(LENGTH) + message


def serve(memory: int) -> None:
    """It ends when mendd does, or soon after, if it is busy then."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints stays clear of the answers.
    os.nice(5)  # Services come first.
    if memory:
        with contextlib.suppress(ValueError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    while length := int.from_bytes(requests.read(LENGTH)):
        answers.write(framed(_answer(requests.read(length))))
        answers.flush()
    os._exit(0)  # A library's stray thread must not keep it alive.


def _answer(request: bytes) -> bytes:
    try:
        seconds, function, arguments, options = pickle.loads(request)
        signal.alarm(int(seconds) + 5)
        return pickle.dumps(function(*arguments, **options))
    except MenddError as error:
        return pickle.dumps(error)
    except OSError as error:
        return pickle.dumps(WorkerFailed(f"{error.filename or 'the worker'}: {error.strerror}"))
    except MemoryError:
        return pickle.dumps(WorkerFailed("it ran out of memory"))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return pickle.dumps(WorkerFailed(f"the worker failed at {where}: {one_line(repr(error))}"))
    finally:
        signal.alarm(0)
