"""What a runtime's reader finds, before anyone has decided that it is the crash."""

from typing import Literal

from msgspec import Struct

from mendd.crash.model import Frame, Raised

# "fatal": printed only by a process that is dying. "likely": the usual form of a last error,
# which a handler can print too. "logged": the program had caught it, and might have gone on.
Finality = Literal["fatal", "likely", "logged"]


class Report(Struct, frozen=True, kw_only=True):
    runtime: str
    type: str | None = None
    message: str = ""
    frames: tuple[Frame, ...] = ()  # outermost first, with paths as printed
    chain: tuple[Raised, ...] = ()
    end: int  # the index of the first line after it
    finality: Finality = "likely"
    aborts: bool = False  # the runtime may follow it with a signal to itself
    caused_by_chain: bool = True  # false if the chain was merely being handled at the time
