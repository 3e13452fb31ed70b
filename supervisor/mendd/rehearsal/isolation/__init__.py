"""Running a command as its service would be run, on files other than those on disk.

The keeper starts `launcher/` as mendd's own user. The launcher builds the namespaces, becomes the
service's user and starts the command. Its plan and its answer pass through a file that exists only
in the daemon's memory, so nothing private is ever on disk, and a kill leaves nothing behind.
"""

import asyncio
import marshal
import os
import secrets
import subprocess
import sys
from collections.abc import Awaitable, Callable, Mapping

from msgspec import Struct

from mendd.base.linux import ON_LINUX, memory_file
from mendd.base.text import one_line
from mendd.base.users import other_user
from mendd.config.model import Command, Service
from mendd.process.keeper.run import Launch
from mendd.process.keeper_client import Report
from mendd.process.launch import command_launch
from mendd.process.unit import Unit

Files = Mapping[str, bytes]

_SETTING_UP = 10  # seconds that the launcher may take, beyond the command's own
# Imported under a name of its own, since importing this package would triple the time to start.
_LAUNCH = "import sys; sys.path.append(sys.argv[1]); from launcher.main import main; main()"
_working: set[tuple[str, str | None]] = set()  # each folder and user for which isolation has worked


class Ran(Struct, frozen=True):
    status: int | None  # negative for a signal; None if it ran out of time
    output: bytes  # the last 128 KiB of stdout and stderr
    result: bytes = b""  # the first 1 MiB of $MENDD_SCRATCH/result, if the command wrote that


class Unavailable(Struct, frozen=True):
    """The command was not run, or the launcher was lost before it could say how that went."""

    reason: str


async def run_isolated(
    unit: Unit, command: Command, files: Files, *, seconds: float, inputs: Files | None = None
) -> Ran | Unavailable:
    """Run a command where it can change and reach nothing outside itself.

    It sees `files`, by absolute real path, in place of those on disk, and finds `inputs`, by name,
    in the folder $MENDD_SCRATCH.
    """
    launch = command_launch(unit.spec, unit.replica, command)
    return await _run(unit.keeper.run, launch, files, seconds, dict(inputs or {}))


async def run_with_files(
    unit: Unit, command: Command, files: Files, *, seconds: float
) -> Ran | Unavailable:
    """Run a command that sees `files` in place of those on disk, and is otherwise unconfined."""
    launch = command_launch(unit.spec, unit.replica, command)
    return await _run(unit.keeper.run, launch, files, seconds, None)


async def why_unavailable(spec: Service) -> str:
    """Why a service's commands cannot be isolated, or "". It needs no keeper.

    Only success is remembered, since a person may remove the obstacle.
    """
    if (spec.cwd, spec.user) not in _working:
        launch = command_launch(spec, 0, ("/bin/sh", "-c", ":"))
        ran = await _run(_run_without_keeper, launch, {}, _SETTING_UP, {})
        if isinstance(ran, Unavailable):
            return ran.reason
        if ran.status != 0:
            return f"no program runs in isolation: {_last_line(ran.output)}"
        _working.add((spec.cwd, spec.user))
    return ""


async def _run_without_keeper(launch: Launch, timeout: float) -> Report | None:
    try:
        done = await asyncio.to_thread(
            subprocess.run, launch["argv"], input=b"", capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return None
    return Report("exited", 0, status=done.returncode, output=done.stderr)


async def _run(
    run: Callable[[Launch, float], Awaitable[Report | None]],
    launch: Launch,
    files: Files,
    seconds: float,
    inputs: Files | None,
) -> Ran | Unavailable:
    if not ON_LINUX:
        return Unavailable("isolation needs Linux")
    name = f"mendd-{secrets.token_hex(8)}"
    try:
        user = other_user(launch["user"])
        own = {"HOME": user.home, "USER": user.name, "LOGNAME": user.name} if user else {}
        plan = {
            "argv": launch["argv"],
            "cwd": launch["cwd"],
            "env": own | launch["env"],
            "user": user and (user.uid, user.gid, user.groups),
            "files": {os.fspath(path): data for path, data in files.items()},
            "inputs": inputs,
            "seconds": seconds,
        }
        with open(memory_file(name), "r+b", buffering=0) as channel:
            os.fchmod(channel.fileno(), 0o600)
            channel.write(marshal.dumps(plan))
            where = f"/proc/{os.getpid()}/fd/{channel.fileno()}"
            argv = [sys.executable, "-I", "-S", "-c", _LAUNCH, __path__[0], where, name]
            # The service's variables, such as LD_PRELOAD, must not act on a launcher that is root.
            launch |= {"argv": argv, "cwd": "/", "env": {}, "user": None}
            report = await run(launch, seconds + _SETTING_UP)
            answer = channel.read()
    except OSError as error:
        return Unavailable(f"isolation could not be set up: {error.strerror}")
    if not report:
        return Unavailable(f"isolation was not set up within {_SETTING_UP} s")
    if not answer:
        said = report.error or _last_line(report.output) or f"status {report.status}"
        return Unavailable(f"the process that sets up isolation ended early: {said}")
    match marshal.loads(answer):
        case (status, result):
            return Ran(status, report.output, result)
        case reason:
            return Unavailable(reason)


def _last_line(output: bytes) -> str:
    return one_line(output.decode(errors="replace").strip().rpartition("\n")[2])
