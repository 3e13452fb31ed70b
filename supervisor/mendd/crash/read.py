"""Reading a crash from a service's last output."""

from pathlib import Path

from msgspec.structs import replace

from mendd.crash import paths
from mendd.crash.lines import lines_of
from mendd.crash.masks import fingerprint
from mendd.crash.model import Crash
from mendd.crash.runtimes import python


def read_crash(output: bytes, *, root: Path, exit_status: int | None = None) -> Crash:
    reports = python.read(lines_of(output))
    if not reports or (exit_status or 0) < 0:
        words = f"exited with status {exit_status} and printed no error that mendd can read"
        crash = Crash(runtime="unknown", explanation=words, exit_status=exit_status)
        return replace(crash, fingerprint=fingerprint(crash))
    report = reports[-1]
    crash = Crash(
        runtime=report.runtime,
        type=report.type,
        message=report.message,
        frames=paths.place(report.frames, str(root)),
        chain=tuple(replace(r, frames=paths.place(r.frames, str(root))) for r in report.chain),
        cause="code",
        exit_status=exit_status,
    )
    if culprit := crash.culprit:
        crash = replace(crash, file=culprit.file, line=culprit.line)
    for raised in (crash, *crash.chain):
        if "[Errno " in raised.message or raised.type == "ModuleNotFoundError":
            crash = replace(crash, cause="environment", explanation=raised.message)
    return replace(crash, fingerprint=fingerprint(crash))


def guess_root(output: bytes) -> Path:
    reports = python.read(lines_of(output))
    return Path(paths.common_root(reports[-1].frames if reports else ()))
