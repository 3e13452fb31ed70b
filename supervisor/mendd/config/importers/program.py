"""One `[program:NAME]` section into one service."""

import contextlib
import os
import platform
import re
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from mendd.config.importers import holes, percent
from mendd.config.importers.conversion import Conversion, Settings, checked
from mendd.config.importers.ini import Section, Setting
from mendd.config.keys import SERVICE
from mendd.config.problems import Invalid, nearest
from mendd.config.values import truth

_RENAMED = {
    "numprocs": "replicas",
    "user": "user",
    "umask": "umask",
    "autostart": "autostart",
    "autorestart": "restart",
    "stopsignal": "stop_signal",
    "stopwaitsecs": "stop_timeout",
    "stdout_logfile_maxbytes": "log_max_size",
    "stdout_logfile_backups": "log_backups",
}
_ONE_LOG = "mendd writes both streams to one log."
_INSTEAD = {
    "priority": "services are listed in its order but start together. Use `depends_on`.",
    "startsecs": "a service has started once it runs, or passes its `ready` check.",
    "startretries": "mendd retries with backoff. See `give_up_after`.",
    "process_name": "a service goes by its program's name, and replicas by NAME:0, NAME:1.",
    "socket": "mendd passes no socket on descriptor 0. Have the program open its own.",
    "killasgroup": "once the main process has gone, mendd always stops the rest.",
    "redirect_stderr": _ONE_LOG,
    "stderr_logfile": _ONE_LOG,
    "stderr_logfile_maxbytes": _ONE_LOG,
    "stderr_logfile_backups": _ONE_LOG,
}
_ALWAYS_ON = ("killasgroup", "redirect_stderr")
_KNOWN = (*_RENAMED, *_INSTEAD, "command", "directory", "environment", "exitcodes", "stopasgroup")
_STANDARD = ("/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2")


class Inherited(NamedTuple):
    folder: str
    env: dict[str, str]
    settings: dict[str, Setting]
    guessed: bool  # `folder` is only a guess at where supervisord was started


class Program:
    def __init__(
        self,
        name: str,
        groups: list[str],
        section: Section,
        inherited: Inherited,
        conversion: Conversion,
    ) -> None:
        self._name, self._where = name, section.where
        self._left = inherited.settings | section.settings  # what has not been carried over yet
        self._inherited, self._conversion = inherited, conversion
        self._names: dict[str, str | int] = {
            "program_name": name,
            "group_name": groups[-1] if groups else name,
            "host_node_name": platform.node(),
            **{f"ENV_{name}": value for name, value in inherited.env.items()},
        }
        self._env = dict(inherited.env)
        self._own_values: dict[str, str] = {}  # of `_env`, as far as they are known today
        self._values = ChainMap(self._own_values, dict(conversion.environ))
        self._service: Settings = {"stdin": "open"} | ({"groups": groups} if groups else {})

    def priority(self) -> int:
        text = self._left.get("priority", Setting("", "")).text
        return int(text) if re.fullmatch(r"-?\d{1,18}", text) else 999

    def convert(self) -> None:
        if "command" not in self._left:
            hint = nearest("command", self._left).replace("Did you mean", "Is it misspelt as")
            self._conversion.problems.add(None, f"{self._where}: has no command.{hint}")
            return
        self._use_lone_stderr_log()
        self._carry_numprocs()
        self._read_environment_and_settings()
        self._carry_launch()
        self._carry_log()
        self._carry_stop_target()
        if "user" in self._service and not self._env.keys() >= {"HOME", "USER"}:
            self._conversion.warn(
                self._where, "unless `env` sets them, HOME and USER will now be its user's."
            )
        self._warn_of_the_rest()
        self._conversion.add(self._name, self._service, self._where)

    def _take(self, key: str) -> Iterator[tuple[str, str]]:
        """The setting's expanded text and its place, if it is given and can be expanded."""
        if setting := self._left.pop(key, None):
            text = None
            with self._conversion.at(setting.where):
                text = percent.expand(setting.text, self._names)
            if text is not None:
                yield text, setting.where

    def _needs(self, text: str, where: str) -> None:
        for name in holes.variables_in(text):
            if name not in self._values:
                self._conversion.unset.add(name)
                self._conversion.warn(where, f"{name} is not set here. Set it where mendd runs.")

    def _copied(self, name: str, where: str) -> None:
        self._conversion.warn(where, f"{name} cannot stay a variable: its value is copied in.")

    def _now(self, text: str, where: str) -> str:
        """For a value that cannot wait until mendd runs."""
        for name in holes.variables_in(text):
            if name not in self._conversion.environ:
                raise Invalid(f"needs the value of {name} now. Set it, and import again.")
            self._copied(name, where)
        return holes.filled(text, self._conversion.environ)

    def _carry_numprocs(self) -> None:
        start = 0
        for text, where in self._take("numprocs_start"):
            with self._conversion.at(where):
                start = _integer(self._now(text, where))
        count: str | int = 1
        for text, where in self._take("numprocs"):
            with contextlib.suppress(KeyError):
                if holes.filled(text, self._values) == "0":
                    self._conversion.warn(where, "is 0, so the service gets autostart = false.")
                    self._left["autostart"] = Setting("false", where)
                    break
            self._carry("replicas", text, where)
            count = int(text) if re.fullmatch(r"\d{1,9}", text) else text
        self._names["numprocs"] = count
        self._names["process_num"] = start if count == 1 else holes.number(start)

    def _read_environment_and_settings(self) -> None:
        for text, where in self._take("environment"):
            with self._conversion.at(where):
                self._env |= percent.split_environment(text)
        for value in self._env.values():
            self._needs(value, f"{self._where} environment")
        # These see the inherited environment; the command, folder and log see the program's.
        for theirs, ours in _RENAMED.items():
            for text, where in self._take(theirs):
                self._carry(ours, text, where)
        for text, where in self._take("exitcodes"):
            with self._conversion.at(where):
                codes = [code for code in self._now(text, where).split(",") if code.strip()]
                self._service["success_codes"] = [checked("success_codes", c)[0] for c in codes]
        for name, value in self._env.items():
            with contextlib.suppress(KeyError):
                self._own_values[name] = holes.filled(value, self._conversion.environ)
            stays_variable = holes.variables_in(value)
            self._names[f"ENV_{name}"] = holes.variable(name) if stays_variable else value

    def _carry(self, key: str, text: str, where: str) -> None:
        """A variable stays one, with today's value as its default: none of these is a secret."""
        with self._conversion.at(where):
            names = holes.variables_in(text)
            if any(self._env.get(n, holes.variable(n)) != holes.variable(n) for n in names):
                text, names = self._now(text, where), []  # mendd would see the program's own
            self._needs(text, where)
            if not names:
                value = _as_written(key, text)
                if value != SERVICE.defaults[key]:
                    self._service[key] = value
                return
            with contextlib.suppress(KeyError):
                checked(key, holes.filled(text, self._values))
            self._service[key] = holes.for_config(text, self._values)

    def _carry_launch(self) -> None:
        folder, cd = self._inherited.folder, None
        if "directory" not in self._left:
            self._warn_of_guess()
        for text, where in self._take("directory"):
            if holes.has_number(text):  # replicas share one cwd
                cd = self._path(text, where)
                folder = os.path.dirname(cd.partition("\0+")[0])
            else:
                folder = self._path(text, where)
        self._needs(folder, self._where)
        for text, where in self._take("command"):
            self._needs(text, where)
            if "user" in self._service:  # or a shell would see those of that user
                for name in sorted({"HOME", "USER"} & set(holes.variables_in(text))):
                    self._env.setdefault(name, holes.variable(name))
            with self._conversion.at(where):
                words = percent.split_command(
                    text, self._values, partial(self._copied, where=where)
                )
                self._service |= holes.launch(words, self._env, cd)
        self._service["cwd"] = holes.for_config(folder)

    def _path(self, text: str, where: str) -> str:
        self._needs(text, where)
        try:
            rooted = holes.filled(text, self._values).startswith(("/", "~"))
        except KeyError:
            rooted = text.startswith(("/", "~", "\0"))
        if rooted:
            return text
        self._warn_of_guess()
        return os.path.join(self._inherited.folder, text).rstrip("/")

    def _warn_of_guess(self) -> None:
        if self._inherited.guessed:
            self._conversion.warn(
                "relative paths",
                f"supervisord is taken to have been started in {self._inherited.folder}. "
                "If it was not, correct each `cwd` and `log_file` that starts there.",
            )

    def _carry_stop_target(self) -> None:
        as_group = False
        for text, where in self._take("stopasgroup"):
            with self._conversion.at(where):
                as_group = checked("autostart", self._now(text, where))  # any boolean key
        if not as_group:
            self._service["stop_target"] = "main"

    def _use_lone_stderr_log(self) -> None:
        """The one log goes where stderr went, if stdout had no file."""
        redirected = truth(self._left.get("redirect_stderr", Setting("", "")).text)
        if "stdout_logfile" not in self._left and "stderr_logfile" in self._left and not redirected:
            for end in ("", "_maxbytes", "_backups"):
                if setting := self._left.pop(f"stderr_logfile{end}", None):
                    self._left[f"stdout_logfile{end}"] = setting
        for end in ("", "_maxbytes", "_backups"):
            both = [self._left.get(f"{stream}_logfile{end}") for stream in ("stdout", "stderr")]
            texts = [setting.text for setting in both if setting]
            if len(texts) == 2 and (texts[0] == texts[1] or set(texts) <= set(_STANDARD)):
                del self._left[f"stderr_logfile{end}"]

    def _carry_log(self) -> None:
        for text, where in self._take("stdout_logfile"):
            if text.lower() in ("none", "off"):
                self._service["log_file"] = os.devnull
            elif text.lower() == "syslog":
                self._conversion.warn(where, "left out: mendd writes to files, not to syslog.")
            elif text.lower() not in ("auto", ""):
                self._service["log_file"] = holes.for_config(self._path(text, where))
                if holes.needs_shell(text):
                    self._conversion.warn(where, "log files are numbered from 0, without padding.")

    def _warn_of_the_rest(self) -> None:
        for key, setting in self._left.items():
            if key in _ALWAYS_ON and truth(setting.text):
                continue
            hint = "" if key.startswith(("std", "socket")) else nearest(key, _KNOWN)
            reason = _INSTEAD.get(key, f"mendd has nothing like it.{hint}")
            self._conversion.warn(setting.where, f"left out: {reason}")


def _integer(text: str) -> int:
    if not re.fullmatch(r"\d{1,9}", text.strip()):
        raise Invalid("takes a whole number, 0 or more.")
    return int(text)


def _as_written(key: str, text: str) -> Any:
    value = checked(key, text)
    if key == "umask":
        return f"{value:03o}"
    if key == "log_max_size" and not text.isdigit():
        return text
    if key == "user":
        return holes.for_config(text)
    return int(value) if isinstance(value, float) and value.is_integer() else value
