"""Taking secrets out of a crash."""

from collections.abc import Iterable

from msgspec.structs import replace

from mendd.base.redact import redact
from mendd.crash.model import Crash, Frame


def redact_crash(crash: Crash, secrets: Iterable[str] = ()) -> Crash:
    known = tuple(secrets)

    def frames(stack: tuple[Frame, ...]) -> tuple[Frame, ...]:
        sources = ((frame, redact(frame.source, known)) for frame in stack)
        return tuple(
            frame if source == frame.source else replace(frame, source=source, span=None)
            for frame, source in sources
        )

    return replace(
        crash,
        message=redact(crash.message, known),
        explanation=redact(crash.explanation, known),
        frames=frames(crash.frames),
        chain=tuple(
            replace(link, message=redact(link.message, known), frames=frames(link.frames))
            for link in crash.chain
        ),
    )
