"""What would stop one service on this machine, though the configuration is sound."""

import os
import pwd
import re
import shutil
from collections.abc import Iterator, Mapping

from mendd.config.model import REPLICA, Service

# A command that starts with a plain word. Anything else is for sh to make sense of.
_PLAIN_PROGRAM = re.compile(r"\s*+(?:exec\s++)?+([\w./][\w./+-]*+)(?:\s|$)(?!\s*\()")
_SHELL_WORDS = """. : alias case cd command echo eval exec exit export false for if kill printf read
readonly set test trap true ulimit umask unset until wait while"""


def warnings_for(service: Service, environ: Mapping[str, str]) -> Iterator[str]:
    if not os.path.isdir(service.cwd):
        yield f"its cwd, {service.cwd}, is not a folder."
    elif (program := _program(service)) and not _can_run(program, service, environ):
        yield f'its program, "{program}", is not found or is not executable.'
    if "\u00a0" in "".join(service.command):
        yield "its command holds a no-break space, which does not part words."
    if service.user is not None:
        yield from _user_warnings(service.user)
    if service.log_file and os.path.isdir(service.log_file):
        yield f"its log_file, {service.log_file}, is a folder."


def _program(service: Service) -> str | None:
    if not isinstance(service.command, str):
        return service.command[0].replace(REPLICA, "0")
    found = _PLAIN_PROGRAM.match(service.command)
    return found[1] if found and found[1] not in _SHELL_WORDS.split() else None


def _can_run(program: str, service: Service, environ: Mapping[str, str]) -> bool:
    if "/" in program:
        return shutil.which(os.path.join(service.cwd, program)) is not None
    folders = service.env.get("PATH", environ.get("PATH", os.defpath)).split(os.pathsep)
    return any(shutil.which(os.path.join(service.cwd, folder, program)) for folder in folders)


def _user_warnings(user: str) -> Iterator[str]:
    try:
        uid = int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        yield f'its user, "{user}", does not exist.'
        return
    if os.geteuid() not in (0, uid):
        yield f'only root can run it as "{user}".'
