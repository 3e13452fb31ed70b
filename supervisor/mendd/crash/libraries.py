"""What a crash says of installed packages: which it passed through, or lacks, or found broken."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from mendd.crash.model import Crash, Frame, Raised

_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|node_modules)/(((?:@[\w-]+/)?[\w-]+).*)")
_MISSING = re.compile(r"(?:No module named|Cannot find (?:module|package)) '?([\w@][\w@./-]*)")
# While a package is being imported, these mean that it does not fit what is installed beside it.
_MISFITS = {"ImportError", "AttributeError", "NameError", "SyntaxError", "TypeError"}
_INSTALLED_AS = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "crypto": "pycryptodome",
    "cv2": "opencv_python",
    "mysqldb": "mysqlclient",
    "pil": "pillow",
    "pkg_resources": "setuptools",
    "rest_framework": "djangorestframework",
    "skimage": "scikit_image",
    "sklearn": "scikit_learn",
}


def installed_name(frame: Frame) -> str:
    """Its file as a package's user knows it, such as flask/app.py. Empty if it is in no package."""
    return found[1] if (found := _INSTALLED.match(frame.file)) else ""


def package_of(frame: Frame) -> str:
    return found[2] if (found := _INSTALLED.match(frame.file)) else ""


def below_own(frames: Sequence[Frame]) -> list[Frame]:
    """The frames in installed packages that are deeper than any of the service's own."""
    start = max((n + 1 for n, frame in enumerate(frames) if frame.own), default=0)
    return [frame for frame in frames[start:] if installed_name(frame)]


def broken_at(error: Crash | Raised) -> Frame | None:
    """Where an installed package failed as the service imported it. That line is not to blame."""
    frames = below_own(error.frames) if any(frame.own for frame in error.frames) else []
    if error.type in _MISFITS and any(frame.function == "<module>" for frame in frames):
        return frames[-1]
    return None


def missing_module(crash: Crash) -> str:
    """The name that could not be imported. Of a Node package's file, only the package's."""
    if not (found := _MISSING.search(crash.message)):
        return ""
    return "/".join(found[1].split("/")[: 2 if found[1].startswith("@") else 1]).rstrip(".")


def spelling(name: str) -> str:
    """The same for all the ways in which one package's name may be written."""
    return re.sub(r"[-_.]+", "_", name).lower()


def distributions_of(module: str) -> list[str]:
    """The spellings under which a module is likely to be installed, the likeliest first."""
    parts = module.split(".")
    names = [spelling("_".join(parts[:n])) for n in range(len(parts), 0, -1)]
    names.append(_INSTALLED_AS.get(names[-1], names[-1]))
    forms = ("{}", "py{}", "python_{}", "{}_python", "{}_binary", "{}_headless", "django_{}")
    return [form.format(name) for form in forms for name in dict.fromkeys(names)]


def place(frames: tuple[Frame, ...], packages: tuple[str, ...]) -> tuple[Frame, ...]:
    """Mark as the service's own the installed files whose names start in one of these ways."""
    named = ((frame, installed_name(frame)) for frame in frames)
    return tuple(
        replace(frame, file=name, own=True) if name.startswith(packages) else frame
        for frame, name in named
    )
