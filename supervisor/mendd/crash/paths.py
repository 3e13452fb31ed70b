"""Which files are the service's own. Decided from the path alone, without touching the disk."""

import posixpath
import re

from msgspec.structs import replace

from mendd.crash.model import Frame

_PACKAGES = re.compile(
    r"/(?:site-packages|dist-packages|node_modules|__pypackages__|[^/]+\.(?:egg|whl|pex|pyz|zip))/"
    r"|/lib(?:64|32)?/(?:python|pypy)\d[\d.]{0,5}t?/"
)
# The service's folder may itself lie in one of these, so they count only below it.
_TOOLS = re.compile(
    r"/(?:\.venv[^/]{0,32}|venv|\.?virtualenvs?|\.tox|\.nox|\.pyenv|\.cargo|\.rustup|\.yarn)/"
    r"|/(?:\.?env|[^/]{0,32}venv[^/]{0,32}|\.?conda|m?ini(?:conda|forge)3?)/bin/"
    r"|/pkg/mod/|/vendor/[^/.]+\.\w+/|/lib/perl5/"
)
_SYSTEM = re.compile(
    r"/(?:usr/(?:local/)?(?:s?bin|lib|lib64|libexec|include|go|share/perl5?)|rustc|bin|lib)/"
)
_ENVIRONMENT = re.compile(r"/lib(?:64)?/(?:python|pypy)\d[\d.]{0,5}t?/")
_NOT_A_FILE = re.compile(r"<|\[\w+\](?:-wrapper)?$|[a-zA-Z][\w+.-]*:|internal/.*\.js$|\(eval ")
_COMPILED = (".pyx", ".pxd", ".pxi")  # Cython prints these relative to where they were built


def libraries_of(frames: tuple[Frame, ...]) -> tuple[str, ...]:
    """The `bin` folders of the Python installations that these frames pass through."""
    found = (_ENVIRONMENT.search(frame.file) for frame in frames)
    return tuple({f"{match.string[: match.start()]}/bin/" for match in found if match})


def is_library(path: str, root: str = "/") -> bool:
    """Whether an absolute, normalised path belongs to a runtime or an installed package."""
    below = path[len(root.rstrip("/")) :]
    if _PACKAGES.search(path) or _TOOLS.search(below):
        return True
    system = _SYSTEM.match(path)
    return system is not None and len(root) <= system.end()


def normalise(path: str) -> str:
    return posixpath.normpath(re.sub(r"^/+", "/", path))


def place(frames: tuple[Frame, ...], root: str) -> tuple[Frame, ...]:
    """Mark the frames that are in the service's own files, and make their paths relative."""
    launchers = tuple(folder for folder in libraries_of(frames) if folder != f"{root}/bin/")
    inside = root.rstrip("/") + "/"

    def placed(frame: Frame) -> Frame:
        file = frame.file
        if not file or _NOT_A_FILE.match(file) or file.endswith(_COMPILED) or "\ufffd" in file:
            return frame
        path = normalise(posixpath.join(root, file))
        if not path.startswith(inside) or is_library(path, root) or path.startswith(launchers):
            return frame
        return replace(frame, file=path[len(inside) :], own=True)

    return tuple(placed(frame) for frame in frames)


def common_root(frames: tuple[Frame, ...]) -> str:
    """The folder that holds every frame outside the libraries, or `/` if they do not say."""
    own = (new for old, new in zip(frames, place(frames, "/"), strict=True) if old.file[:1] == "/")
    folders = [posixpath.dirname("/" + frame.file) for frame in own if frame.own]
    return posixpath.commonpath(folders) if folders else "/"
