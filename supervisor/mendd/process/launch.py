"""From a service's settings to what the keeper needs to start it."""

import re
import signal
from pathlib import Path
from typing import Any

from mendd.config.model import REPLICA, Command, Service
from mendd.home import Home
from mendd.process.keeper.stream import is_stream
from mendd.process.lifecycle import stable_after

# One program with its arguments: no operators, and no leading assignment, keyword or builtin.
_SIMPLE = re.compile(r"""(?:[^;&|()`'"\\\n]|'[^']*'|"(?:[^"\\`]|\\.)*"|\\.|[<>]&)+""")
_PROGRAM = re.compile(r"[\w./~][\w./+@-]*(?=\s|$)")
_SHELL_WORDS = frozenset(
    "alias break case cd command continue echo eval exec exit export for getopts hash if "  # noqa: SIM905
    "jobs kill local read readonly return set shift source time times trap type ulimit umask "
    "unalias unset until wait while .".split()
)


def argv(command: Command) -> list[str]:
    """Where it changes nothing else, sh gives way to the program, so that signals reach it."""
    if not isinstance(command, str):
        return list(command)
    line = command.strip()
    program = _PROGRAM.match(line)
    simple = program and program[0] not in _SHELL_WORDS and _SIMPLE.fullmatch(line)
    return ["/bin/sh", "-c", f"exec {line}" if simple else command]


def unit_name(spec: Service, replica: int) -> str:
    return spec.name if spec.replicas == 1 else f"{spec.name}:{replica}"


def unit_names(spec: Service) -> list[str]:
    return [unit_name(spec, replica) for replica in range(spec.replicas)]


def fill(text: str, replica: int) -> str:
    return text.replace(REPLICA, str(replica))


def log_path(spec: Service, replica: int, home: Home) -> Path:
    """Where its output can be read back. For a stream, the keeper also writes the usual file."""
    if spec.log_file and not is_stream(target := fill(spec.log_file, replica)):
        return Path(target)
    return home.logs / f"{unit_name(spec, replica)}.log"


def command_launch(spec: Service, replica: int, command: Command) -> dict[str, Any]:
    """Any command, run as the service is: in its folder, with its environment, as its user."""
    words = argv(command)
    own = {"PYTHONUNBUFFERED": "1", "MENDD_SERVICE": spec.name, "MENDD_REPLICA": str(replica)}
    return {
        "argv": words if isinstance(command, str) else [fill(word, replica) for word in words],
        "cwd": spec.cwd,
        "env": own | {"PWD": spec.cwd} | {k: fill(v, replica) for k, v in spec.env.items()},
        "user": spec.user,
        "umask": spec.umask,
        "stop_signal": signal.SIGKILL,
        "stop_timeout": 0,
        "log": None,
        "expect": [],
        "armed": False,
    }


def service_launch(spec: Service, replica: int, home: Home, *, foreground: bool) -> dict[str, Any]:
    name = unit_name(spec, replica)
    return command_launch(spec, replica, spec.command) | {
        "stop_signal": signal.Signals[spec.stop_signal],
        "stop_timeout": spec.stop_timeout,
        "stable_after": stable_after(spec),
        "final_codes": [] if spec.restart == "always" else spec.success_codes,
        "expect": [fill(spec.ready.log, replica)] if spec.ready and spec.ready.log else [],
        "log": {
            "path": str(home.logs.relative_to(home.state) / f"{name}.log"),
            "user": spec.user,  # so that a change of user opens the log afresh
            "target": spec.log_file and fill(spec.log_file, replica),
            "max_size": spec.log_max_size,
            "backups": spec.log_backups,
            "timestamps": spec.log_timestamps,
            "label": name if foreground else None,
        },
    }
