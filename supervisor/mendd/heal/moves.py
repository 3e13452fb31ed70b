"""Following an incident's files into a new release, once a link on the way to them has moved."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from mendd.crash.model import Crash
from mendd.heal.blame import with_files
from mendd.heal.files import Tree
from mendd.recorder.recording import Recording
from mendd.store.incident import Incident, Step

Names = Mapping[str, str]  # the new start of a path, for each old one


def where_now(incident: Incident, tree: Tree) -> dict[str, str]:
    """For links within its folder: what each old target has given way to."""
    names = {}
    for link, target in incident.links.items():
        old, new = target.split("/"), tree.resolve(link).split("/")
        while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        if old != new:
            names["/".join(old)] = "/".join(new)
    return names


def renamed(path: str, names: Names) -> str:
    moved = (
        new + path[len(old) :] for old, new in names.items() if f"{path}/".startswith(f"{old}/")
    )
    return next(moved, path)


def renamed_crash(crash: Crash, names: Names) -> Crash:
    return with_files(crash, lambda file: renamed(file, names))


def renamed_step(step: Step, names: Names) -> Step:
    return replace(step, file=renamed(step.file, names), crash=renamed_crash(step.crash, names))


def renamed_incident(incident: Incident, root: str, names: Names) -> Incident:
    return replace(
        incident,
        root=root,
        crash=renamed_crash(incident.crash, names),
        sources={renamed(file, names): held for file, held in incident.sources.items()},
        links={link: renamed(target, names) for link, target in incident.links.items()},
    )


def renamed_recording(recording: Recording, old_root: str, root: str, names: Names) -> Recording:
    """So that the failing call is rehearsed in the new release."""
    if not (python := recording.interpreter):
        return recording
    names = {os.path.join(old_root, old): os.path.join(root, new) for old, new in names.items()}
    names = {**names, old_root: root}
    moved = replace(
        python,
        executable=renamed(python.executable, names),
        path=tuple(renamed(each, names) for each in python.path),
        cwd=renamed(python.cwd, names),
    )
    return replace(recording, interpreter=moved)
