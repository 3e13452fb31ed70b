"""The services, warnings and errors that one import gathers."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mendd.config.keys import MAX_NAME, MAX_SERVICES, SERVICE, is_service_name
from mendd.config.problems import Invalid, Problems
from mendd.config.relations import is_stream
from mendd.config.values import Kind
from mendd.errors import BadInput

MAX_FILE_SIZE = 1024 * 1024

Settings = dict[str, Any]  # one [services.NAME] table, as it will be written


def checked(key: str, text: str) -> Any:
    """What mendd's key would make of this text. Raises Invalid."""
    kind = SERVICE.keys[key].kind
    assert isinstance(kind, Kind)
    return kind.read(text if "${" in text else kind.from_variable(text), text)


class Conversion:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.services: dict[str, Settings] = {}
        self.warnings: dict[str, None] = {}  # in order, each once
        self.unset: set[str] = set()  # variables that the result needs, and `environ` lacks
        self.problems = Problems()
        self._copies = defaultdict[str, Iterator[int]](lambda: itertools.count(2))
        self._log_owners: dict[str, str] = {}

    def warn(self, where: str, message: str) -> None:
        self.warnings[f"{where}: {message}"] = None

    @contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Note a refusal, and go on after the block."""
        try:
            yield
        except Invalid as error:
            self.problems.add(None, f"{where}: {error}")

    def add(self, wanted: str, settings: Settings, where: str) -> str:
        """Returns the name that the service got."""
        if len(self.services) == MAX_SERVICES:
            raise BadInput(f"{where}: passes the limit of {MAX_SERVICES:,} services.")
        name = wanted
        if not is_service_name(name):
            name = re.sub(r"[^\w.-]+", "-", name)[: MAX_NAME // 5].strip(".-") or "service"
        stem = name[: MAX_NAME // 5]
        while name in self.services:
            name = f"{stem}-{next(self._copies[stem])}"
        if name != wanted:
            self.warn(where, f'renamed "{name}", as a name must be unique and fit for a file.')
        log = settings.get("log_file")
        if log and not is_stream(log):
            owner = self._log_owners.setdefault(os.path.realpath(log), name)
            if owner != name:
                del settings["log_file"]
                self.warn(where, f'cannot share the log of "{owner}", so it gets its own.')
        self.services[name] = {key: settings[key] for key in SERVICE.keys if key in settings}
        return name
