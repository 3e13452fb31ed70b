"""pm2's apps into services."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mendd.config.importers import holes
from mendd.config.importers.conversion import Conversion, Settings, checked
from mendd.config.importers.ecosystem import read_ecosystem
from mendd.config.problems import Invalid, nearest
from mendd.config.values import seconds, truth
from mendd.config.variables import check_name, escape
from mendd.errors import BadInput

_ALIASES = {
    "cmd": "script",
    "command": "script",
    "exec": "script",
    "exec_interpreter": "interpreter",
    "interpreter_args": "node_args",
    "interpreterArgs": "node_args",
    "cron": "cron_restart",
    "uid": "user",
    "log": "log_file",
    "out": "out_file",
    "output": "out_file",
    "out_log": "out_file",
    "err": "error_file",
    "error": "error_file",
    "err_file": "error_file",
    "err_log": "error_file",
    "combine_logs": "merge_logs",
}
_RENAMED = {
    "autostart": "autostart",
    "user": "user",
    "time": "log_timestamps",
    "kill_signal": "stop_signal",
}
_INTERPRETERS = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), "node"),
    **dict.fromkeys((".ts", ".tsx"), "bun"),
    ".py": "python3",
    ".sh": "bash",
    ".rb": "ruby",
    ".php": "php",
    ".pl": "perl",
    ".coffee": "coffee",
}
_RETRIES = "mendd retries with backoff. See `give_up_after` and `window`."
_READY = "mendd has no channel to node. Give the service a `ready` check."
_INSTEAD = {
    "args": "pm2 ignores it too, as `script` holds a space.",
    "cron_restart": "mendd schedules jobs, not restarts. Add a job that runs `mendd restart`.",
    "error_file": "mendd writes both streams to one log.",
    "out_file": "mendd writes both streams to one log.",
    "log_date_format": "lines are stamped, but in mendd's own format.",
    "max_restarts": _RETRIES,
    "min_uptime": _RETRIES,
    "wait_ready": _READY,
    "listen_timeout": _READY,
}
_COMMON = (
    *_INSTEAD,
    *_ALIASES.values(),
    *("name", "cwd", "env", "instances", "autorestart", "watch", "ignore_watch"),
    *("max_memory_restart", "kill_timeout", "restart_delay", "exec_mode"),
)
# pm2 takes quotes off a whole argument, but leaves those within one.
_ARGUMENT = re.compile(r"""([^\s'"]++(?:"[^"]*+"|'[^']*+')?)|"([^"]*+)"|'([^']*+)'""")


def convert_pm2(text: str, path: Path, conversion: Conversion, env_name: str | None) -> None:
    document = read_ecosystem(text, path)
    if isinstance(document, dict) and (
        key := next((k for k in ("apps", "pm2") if k in document), "")
    ):
        for other in (other for other in document if other != key):
            conversion.warn(f"{path}: {other}", "left out: only apps are imported.")
        document = document[key]
    apps = document if isinstance(document, list) else [document]
    if not all(isinstance(app, dict) for app in apps):
        raise BadInput(f'{path}: no list of apps. pm2 files hold {{"apps": [{{"script": ...}}]}}.')
    if env_name and not any(f"env_{env_name}" in app for app in apps):
        raise BadInput(f"{path}: no app has env_{env_name}. Check the name after --env.")
    for number, app in enumerate(apps, 1):
        _App(app, path, number, conversion).convert(env_name)


class _App:
    def __init__(self, app: dict[Any, Any], path: Path, number: int, conversion: Conversion):
        # What has not been carried over yet.
        self._left = {_ALIASES.get(k, str(k)): v for k, v in app.items() if v not in (None, "")}
        name = self._left.get("name")
        self._where = f'{path}: app "{name}"' if isinstance(name, str) else f"{path}: app {number}"
        self._folder = str(path.absolute().parent.resolve())
        self._conversion = conversion
        self._service: Settings = {
            "restart": "always",
            "stop_signal": "SIGINT",
            "stop_timeout": 1.6,
            "stdin": "open",
        }

    def convert(self, env_name: str | None) -> None:
        with self._conversion.at(self._where):
            if "script" not in self._left:
                raise Invalid('has no "script". Name the program to run.')
            script = _text(self._left.pop("script"))
            name = _text(self._left.pop("name", Path(script).stem))
            self._folder = self._path(self._left.pop("cwd", "."))
            self._carry_instances()
            words = self._words(script)
            self._service |= holes.launch(words, self._env(words[0], env_name))
            self._service["cwd"] = escape(self._folder)
            self._carry_restarts()
            self._carry_limits()
            self._carry_files()
            self._warn_of_the_rest()
            self._conversion.add(name, self._service, self._where)

    def _take(self, key: str) -> Iterator[tuple[Any, AbstractContextManager[None]]]:
        """The value if it is given, and a block in which to refuse it."""
        if key in self._left:
            yield self._left.pop(key), self._conversion.at(f"{self._where}: {key}")

    def _warn(self, key: str, message: str) -> None:
        self._conversion.warn(f"{self._where}: {key}", message)

    def _path(self, value: Any) -> str:
        return os.path.normpath(os.path.join(self._folder, os.path.expanduser(_text(value))))

    def _words(self, script: str) -> list[str]:
        if " " in script:
            return ["bash", "-c", script]
        path = self._path(script)
        # pm2 gives node a script without a known extension, such as Express's bin/www.
        for_node = os.path.isfile(path) and not os.access(path, os.X_OK)
        implied = _INTERPRETERS.get(Path(script).suffix, "node" if for_node else "none")
        interpreter = _text(self._left.pop("interpreter", implied))
        on_path = shutil.which(script, os.F_OK, self._conversion.environ.get("PATH"))
        if "/" in script or os.path.isfile(path):
            script = path
        elif interpreter != "none":  # pm2 looks on PATH, which an interpreter would not.
            script = os.path.abspath(on_path or path)
        if interpreter != "none" and not os.path.exists(script):
            self._warn("script", f"{script} is missing, and is not on PATH. Check `command`.")
        arguments = _arguments(self._left.pop("args", []))
        if interpreter == "none":
            return [script, *arguments]
        return [interpreter, *_arguments(self._left.pop("node_args", [])), script, *arguments]

    def _env(self, program: str, env_name: str | None) -> dict[str, str]:
        env = {"PYTHONUNBUFFERED": "1"} if "python" in os.path.basename(program) else {}
        for key in ("env", f"env_{env_name}") if env_name else ("env",):
            for table, block in self._take(key):
                with block:
                    if not isinstance(table, dict):
                        raise Invalid("takes names and values.")
                    for name, value in table.items():
                        check_name(str(name))
                        env[str(name)] = _text(value)
        env[_text(self._left.pop("instance_var", "NODE_APP_INSTANCE"))] = holes.number()
        for name, block in self._take("increment_var"):
            with block:
                if not re.fullmatch(r"\d{1,9}", start := env.get(_text(name), "0")):
                    raise Invalid("names a variable that is not a whole number.")
                env[_text(name)] = holes.number(int(start))
        return env

    def _carry_instances(self) -> None:
        count = 1
        for value, block in self._take("instances"):
            with block:
                text = "0" if _text(value).lower() == "max" else _text(value)
                if re.fullmatch(r"0|-\d{1,9}", text):
                    text = str(max(1, (os.cpu_count() or 1) + int(text)))
                    self._warn("instances", f"fixed at {text}, from this machine's CPU count.")
                count = checked("replicas", text)
        if count > 1:
            self._service["replicas"] = count
        # With `instances`, pm2 puts a node script in cluster mode unless it is told otherwise.
        mode = _text(self._left.pop("exec_mode", "cluster" if count > 1 else "fork"))
        if "cluster" in mode.lower():
            self._warn(
                "exec_mode",
                "mendd has no cluster mode. For replicas to share a port, set `listen` and have "
                "the app call server.listen({ fd: 3 }).",
            )

    def _carry_restarts(self) -> None:
        for value, block in self._take("stop_exit_codes"):
            with block:
                if codes := [checked("success_codes", _text(code))[0] for code in _list(value)]:
                    self._service |= {"restart": "on-failure", "success_codes": codes}
        for value, block in self._take("autorestart"):
            with block:
                if not _flag(value):
                    self._service["restart"] = "never"
        if self._service["restart"] == "never":
            for value, block in self._take("cron_restart"):
                with block:
                    self._service["schedule"] = checked("schedule", _text(value))
                    self._warn("cron_restart", "runs on schedule only, not also at start-up.")
        for key in ("restart_delay", "exp_backoff_restart_delay"):
            for value, block in self._take(key):
                with block:
                    if delay := _milliseconds(value):
                        cap = delay if key == "restart_delay" else max(delay, 15)
                        self._service |= {"backoff_min": delay, "backoff_max": cap}

    def _carry_limits(self) -> None:
        for value, block in self._take("kill_timeout"):
            with block:
                self._service["stop_timeout"] = _milliseconds(value)
        for value, block in self._take("treekill"):
            with block:
                if not _flag(value):
                    self._service["stop_target"] = "main"
        for value, block in self._take("namespace"):
            with block:
                self._service["groups"] = list(checked("groups", escape(_text(value))))
        for value, block in self._take("max_memory_restart"):
            with block:
                checked("max_memory", _text(value))
                self._service["max_memory"] = _text(value)
        for theirs, ours in _RENAMED.items():
            for value, block in self._take(theirs):
                with block:
                    self._service[ours] = checked(ours, escape(_text(value)))

    def _carry_files(self) -> None:
        for theirs, ours in (("watch", "watch"), ("ignore_watch", "watch_ignore")):
            for value, block in self._take(theirs):
                with block:
                    paths = [escape(_text(path)) for path in _list(value)]
                    if paths not in ([], ["false"]):
                        self._service[ours] = True if paths == ["true"] else paths
        if "log_date_format" in self._left:
            self._service["log_timestamps"] = True
        self._left.pop("merge_logs", None)
        if key := next((k for k in ("log_file", "out_file", "error_file") if k in self._left), ""):
            log = _text(self._left.pop(key))
            if log not in ("true", "false"):
                self._service["log_file"] = os.devnull if log == "NULL" else escape(self._path(log))

    def _warn_of_the_rest(self) -> None:
        for key in self._left:
            if key.startswith("env_"):
                reason = f"pm2 applies it only on request. Import with --env {key[4:]} to use it."
            else:
                reason = _INSTEAD.get(key) or f"mendd has nothing like it.{_hint(key)}"
            self._warn(key, f"left out: {reason}")


def _hint(key: str) -> str:
    return "" if key in _COMMON else nearest(key, _COMMON)


def _text(value: Any) -> str:
    """As pm2 would pass it to a process."""
    if not isinstance(value, str):
        whole = isinstance(value, float) and value.is_integer()
        return json.dumps(
            int(value) if whole else value, separators=(",", ":"), ensure_ascii=False, default=str
        )
    if "\0" in value:
        raise Invalid("holds a NUL character. Remove it.")
    if re.search("[\ud800-\udfff]", value):
        raise Invalid("holds an escape that is not UTF-8 text. Remove it.")
    return value


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _flag(value: Any) -> bool:
    if (flag := truth(_text(value))) is None:
        raise Invalid("takes true or false.")
    return flag


def _milliseconds(value: Any) -> float:
    span = seconds(_text(value) + "ms")
    if span is None:
        raise Invalid("takes a number of milliseconds.")
    return round(span, 3)


def _arguments(value: Any) -> list[str]:
    if isinstance(value, list):
        return [_text(item) for item in value]
    return ["".join(parts) for parts in _ARGUMENT.findall(_text(value))]
