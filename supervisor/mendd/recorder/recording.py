"""What the recorder saves of one error. These are stored: add fields, never change one."""

from typing import Literal

from msgspec import Struct


class Interpreter(Struct, frozen=True, kw_only=True):
    """How to start the service's Python so that it finds what the service found."""

    executable: str
    flags: tuple[str, ...] = ()
    path: tuple[str, ...] = ()  # sys.path
    argv: tuple[str, ...] = ()
    cwd: str = ""


class Recording(Struct, frozen=True, kw_only=True):
    # uncaught: it ends the process that raised it, which may be one of the service's workers.
    how: Literal["uncaught", "logged", "thread", "task"]
    pid: int
    born: float | None = None  # when that process began, in seconds since the machine did
    # This error, and those like it since the last recording of it. 0 if it was counted when it was
    # logged, and is now uncaught. A recording that only counts repeats has only `traceback`.
    count: int = 1
    traceback: str  # as Python prints it
    # The error's type, and the file name and line of its deepest own frame. A message can hold a
    # forged traceback, so `traceback` is believed only as far as it agrees with this.
    origin: tuple[str, str, int] | None = None
    values: dict[str, str] = {}  # the variables of the deepest frame in the service's own files
    shapes: dict[str, str] = {}  # their types and sizes, with nothing of their contents
    interpreter: Interpreter | None = None
    calls: bytes = b""  # the service's own calls on the stack. Only a rehearsal may load these.
    problem: str = ""  # why something here is missing
