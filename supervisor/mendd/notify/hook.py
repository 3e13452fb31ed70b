"""Running the user's notification command. The message is data, never part of a command line."""

import asyncio
import contextlib
import json
import os
import signal
import tempfile
from pathlib import Path

from mendd.config.model import Command
from mendd.notify.message import Message, for_hook, variables


async def run_hook(command: Command, message: Message, cwd: Path, timeout: float) -> str:
    """What went wrong, or "". Its output is dropped, since it could hold the hook's own token."""
    words = ("/bin/sh", "-c", command) if isinstance(command, str) else command
    try:
        with tempfile.TemporaryFile() as stdin:  # unlike a pipe, it need not be read
            stdin.write(json.dumps(for_hook(message)).encode() + b"\n")
            stdin.seek(0)
            process = await asyncio.create_subprocess_exec(
                *words,
                cwd=cwd,
                env={**os.environ, **variables(message)},
                stdin=stdin,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                start_new_session=True,
            )
    except (OSError, ValueError) as error:
        return f"it could not start: {getattr(error, 'strerror', error)}"
    try:
        async with asyncio.timeout(timeout):
            status = await process.wait()
        return f"it exited with status {status}" if status else ""
    except TimeoutError:
        return f"it was killed after {timeout:g} s"
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
