"""What memory holds when a case starts."""

from pathlib import Path

from cases import HERE
from project import Project

_EQUIVALENT = (HERE / "equivalent.txt").read_text().split()


class Lessons:
    """Each lesson is taught once and exported, since a fresh memory imports them in one call."""

    def __init__(self, source: str, scratch: Path, *, vouch: bool = True) -> None:
        self.files: dict[str, Path] = {}  # by kind
        self.kinds: dict[str, str] = {}  # by precedent id
        for lesson in sorted((HERE / source).iterdir()):
            project = Project(scratch / source / lesson.name, {})
            mark = "equivalent" if vouch and lesson.name in _EQUIVALENT else ""
            self.kinds[project.teach(lesson, mark)] = lesson.name
            self.files[lesson.name] = scratch / source / f"{lesson.name}.toml"
            self.files[lesson.name].write_text(project.mendd("precedents", "export"))
