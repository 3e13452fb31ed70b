"""What memory holds when a case starts."""

from pathlib import Path

from cases import HERE
from project import Project

# Every other lesson in `lessons` is about a changed API, and is vouched for as equivalent.
_ABOUT_LOGIC = ("empty_input_index_error", "empty_input_zero_division", "empty_text_index_error")


class Lessons:
    """Each lesson is taught once and exported, since a fresh memory imports them in one call."""

    def __init__(self, source: str, scratch: Path, *, vouch: bool = True) -> None:
        self.files: dict[str, Path] = {}  # by kind
        self.kinds: dict[str, str] = {}  # by precedent id
        for lesson in sorted((HERE / source).iterdir()):
            project = Project(scratch / source / lesson.name, {})
            is_about_api = source == "lessons" and lesson.name not in _ABOUT_LOGIC
            mark = "equivalent" if vouch and is_about_api else ""
            self.kinds[project.teach(lesson, mark)] = lesson.name
            self.files[lesson.name] = scratch / source / f"{lesson.name}.toml"
            self.files[lesson.name].write_text(project.mendd("precedents", "export"))
