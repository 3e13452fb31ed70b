"""Starting one process."""

import contextlib
import os
import resource
import subprocess
from typing import Any

from mendd.base import linux
from mendd.base.users import User

_INHERITED = dict(os.environ)


def spawn(launch: dict[str, Any], user: User | None, mark: int) -> tuple[int, int]:
    """Start it in a session of its own. Returns its pid, and the pipe with all its output."""
    env = _INHERITED | {linux.MARK_VARIABLE: str(mark)}
    if user:
        env |= {"HOME": user.home, "USER": user.name, "LOGNAME": user.name}
    reader, writer = os.pipe()
    _make_room(writer)
    try:
        child = subprocess.Popen(
            launch["argv"],
            cwd=launch["cwd"],
            env=env | launch["env"],
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
            pass_fds=launch.get("pass_fds", ()),
            umask=-1 if launch.get("umask") is None else launch["umask"],
            user=user.uid if user else None,
            group=user.gid if user else None,
            extra_groups=user.groups if user else None,
        )
    except BaseException:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    child.returncode = 0  # The keeper reaps; this stops `subprocess` from trying to.
    return child.pid, reader


def _make_room(highest_fd: int) -> None:
    """Each service costs two descriptors. Services inherit the limit, so raise it only at need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < highest_fd + 64:
        wanted = soft * 2 if hard == resource.RLIM_INFINITY else min(soft * 2, hard)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
