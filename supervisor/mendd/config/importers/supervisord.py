"""A supervisord file as a whole: its includes, its groups and what its programs inherit."""

import os
import platform
from pathlib import Path

from mendd.config.importers import holes, percent
from mendd.config.importers.conversion import Conversion
from mendd.config.importers.ini import Section, include, read_sections
from mendd.config.importers.program import Inherited, Program
from mendd.config.problems import Invalid
from mendd.config.values import PATH, truth

MAX_INCLUDES = 1000
_PROGRAMS = ("program", "fcgi-program")
_INSTEAD = {
    "eventlistener": "mendd does not speak the event protocol. See [notify], and `essential`.",
    "group": "mendd has no groups. Its programs go by their own names.",
    "inet_http_server": "mendd is controlled through a local socket. See [metrics].",
    "unix_http_server": "mendd has a control socket of its own.",
    "supervisorctl": "use `mendd status`, `start` and `stop`.",
    "rpcinterface": "mendd has no XML-RPC. Its commands take --json.",
}


def convert_supervisord(text: str, path: Path, conversion: Conversion) -> None:
    sections = read_sections(text, path)
    _read_includes(sections, path, conversion)
    shared = sections.pop("DEFAULT", Section("", {})).settings
    inherited = _inherited(sections.pop("supervisord", Section("", {})), path, conversion)
    groups: dict[str, str] = {}
    found = []
    for title, section in sections.items():
        kind, _, name = title.partition(":")
        if kind in _PROGRAMS:
            found.append((name.strip(), Section(section.where, shared | section.settings)))
            continue
        if kind == "group" and "programs" in section.settings:
            members = section.settings["programs"].text.split(",")
            groups |= {member.strip(): name.strip() for member in members}
        conversion.warn(section.where, f"left out: {_INSTEAD.get(kind, 'not a known section.')}")
    programs = [Program(n, groups.get(n, n), s, inherited, conversion) for n, s in found]
    for program in sorted(programs, key=Program.priority):
        program.convert()


def _read_includes(sections: dict[str, Section], path: Path, conversion: Conversion) -> None:
    if files := sections.pop("include", Section("", {})).settings.get("files"):
        folder = path.absolute().parent
        names = {f"ENV_{name}": value for name, value in conversion.environ.items()}
        names["host_node_name"] = platform.node()
        with conversion.at(files.where):
            # A space in this file's own folder does not part two patterns.
            text = percent.expand(files.text, names).replace(f"{folder}/", "./")
            if len(patterns := dict.fromkeys(text.split())) > MAX_INCLUDES:
                raise Invalid(f"passes the limit of {MAX_INCLUDES:,} patterns. Use a glob.")
            for pattern in patterns:
                if unset := holes.variables_in(pattern):
                    conversion.warn(files.where, f"left out: the variable {unset[0]} is not set.")
                elif not include(sections, PATH.read(pattern, pattern), folder):
                    conversion.warn(files.where, f"{pattern} matches no file.")
    if nested := sections.pop("include", None):
        conversion.warn(nested.where, "left out: supervisord reads no nested includes either.")


def _inherited(section: Section, path: Path, conversion: Conversion) -> Inherited:
    settings = dict(section.settings)
    env: dict[str, str] = {}
    folder = os.path.abspath(path.parent)
    if setting := settings.pop("environment", None):
        with conversion.at(setting.where):
            env = percent.split_environment(percent.expand(setting.text, {}))
    passed_on = ["user"]
    # Only in the background does supervisord change its own folder and umask.
    if not ("nodaemon" in settings and truth(settings["nodaemon"].text)):
        passed_on.append("umask")
        if setting := settings.pop("directory", None):
            with conversion.at(setting.where):
                folder = os.path.join(folder, percent.expand(setting.text, {}))
    defaults = {key: settings.pop(key) for key in passed_on if key in settings}
    for setting in settings.values():
        conversion.warn(setting.where, "left out: it concerns supervisord itself.")
    return Inherited(folder, env, defaults)
