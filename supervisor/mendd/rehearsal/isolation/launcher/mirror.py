"""A throw-away likeness of the machine's files, and substitutes for some of them.

Folders are shown through overlays, whose changes go to memory. An overlay has FIFOs, sockets and
locks of its own, which a read-only mount would share with the real folder. The kernel allows no
overlay of a folder that has a mount below it, so such a folder is rebuilt, entry by entry.
Whatever cannot be shown in one of these ways is left out.
"""

import errno
import os
import stat
import time
from contextlib import suppress

from . import kernel

SCRATCH = "/mendd-scratch"

_STAGE = "/dev/shm"  # covered, in this namespace alone, by the memory in which all is built
_ROOT = f"{_STAGE}/root"
_ROOM = "size=256m,nr_inodes=64k"  # for all changes to files, and again for the scratch folder
_LARGEST_COPY = 256 * 1024  # In a rebuilt folder, a larger file is shown read-only.
_DEVICES = ("null", "zero", "full", "random", "urandom")
_MADE_ANEW = ("/dev", "/proc", "/sys", SCRATCH)
# Other containers' mounts, of which there can be thousands.
_LEFT_OUT = tuple(
    f"{parent}/{name}"
    for parent in ("/run", "/var/lib")
    for name in ("containerd", "containers", "docker", "k3s", "kubelet")
)


def enter_mirror(cwd: str, own_folders: list[str]) -> None:
    """Make the likeness this namespace's root, and let go of the real one.

    An ordinary user's overlay cannot change what lies below another user's folder, so `cwd`,
    `own_folders` and this user's folders in /var each get an overlay to themselves.
    """
    services_umask = os.umask(0o022)
    kernel.mount("tmpfs", _STAGE, _ROOM)
    os.mkdir(_ROOT)
    kernel.bind(_ROOT, _ROOT)
    above_mounts = _folders_above_mounts()
    _show_entries(os.open("/", os.O_PATH), "", above_mounts)
    if os.geteuid():
        for folder in sorted(set(map(os.path.realpath, [cwd, *own_folders, *_writable_in_var()]))):
            if folder not in above_mounts and not f"{folder}/".startswith(("/dev/", "//")):
                with suppress(OSError):
                    _overlay(os.open(folder, os.O_PATH | os.O_DIRECTORY), folder)
    for needed in map(os.path.realpath, ("/bin", cwd)):
        if _names_in(needed) and not _names_in(_ROOT + needed):
            raise OSError(errno.ENOSYS, "no overlay can be made of this folder", needed)
    _make_system_folders()
    os.chdir(_ROOT)
    kernel.call("pivot_root", ".", ".")
    kernel.unmount(".")
    os.umask(services_umask)


def fill_scratch(inputs: dict[str, bytes], uid: int, gid: int) -> None:
    kernel.mount("tmpfs", SCRATCH, f"{_ROOM},mode=700,uid={uid},gid={gid}")
    for name, data in inputs.items():
        with open(f"{SCRATCH}/{name}", "xb") as file:
            file.write(data)
            os.fchown(file.fileno(), uid, gid)


def substitute(files: dict[str, bytes], bytecode_prefix: str | None) -> None:
    """Mount each of `files` over the real one, and an empty file over its cached bytecode."""
    kernel.mount("tmpfs", _STAGE)
    for path, data in files.items():
        _cover(path, data)
        folder, name = os.path.split(path)
        cache = bytecode_prefix + folder if bytecode_prefix else f"{folder}/__pycache__"
        for cached in _names_in(cache := os.path.realpath(cache)):
            if cached.startswith(name.removesuffix("py")) and cached.endswith(".pyc"):
                _cover(f"{cache}/{cached}", b"")
    kernel.unmount(_STAGE)


def _cover(path: str, data: bytes) -> None:
    real = os.open(path, os.O_PATH)
    if os.readlink(_path_of(real)) != path:  # Root must not mount where a user's link leads.
        raise OSError(errno.ELOOP, "it is reached through a link", path)
    found, copy = os.fstat(real), f"{_STAGE}/{real}"
    with open(copy, "xb") as file:
        file.write(data)
    _make_like(found, copy)
    later = max(time.time(), found.st_mtime + 2)  # for every cache that goes by a file's time
    os.utime(copy, (later, later))
    kernel.bind(copy, _path_of(real))


def _folders_above_mounts() -> set[str]:
    folders = set()
    with open("/proc/self/mountinfo", "rb") as mounts:
        for line in mounts:
            first, *escaped = line.split(b" ")[4].split(b"\\")
            point = first + b"".join(bytes([int(part[:3], 8)]) + part[3:] for part in escaped)
            while point != (point := os.path.dirname(point)):
                folders.add(os.fsdecode(point))
    return folders


def _show_entries(folder: int, path: str, above_mounts: set[str]) -> None:
    """Entries are held open while they are judged, so that none can be swapped for a link."""
    for name in _names_in(_path_of(folder)):
        if f"{path}/{name}" not in _MADE_ANEW + _LEFT_OUT:
            with suppress(OSError):
                entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    _show(entry, f"{path}/{name}", above_mounts)
                finally:
                    os.close(entry)


def _show(entry: int, path: str, above_mounts: set[str]) -> None:
    found, shown = os.fstat(entry), _ROOT + path
    if stat.S_ISLNK(found.st_mode):
        os.symlink(os.readlink("", dir_fd=entry), shown)
    elif stat.S_ISDIR(found.st_mode) and path in above_mounts:
        os.mkdir(shown)
        _show_entries(entry, path, above_mounts)
        _make_like(found, shown)
    elif stat.S_ISDIR(found.st_mode):
        _overlay(entry, path)
    elif stat.S_ISREG(found.st_mode) and found.st_size <= _LARGEST_COPY:
        with open(_path_of(entry), "rb") as real, open(shown, "xb") as copy:
            copy.write(real.read(found.st_size))
        _make_like(found, shown)
    elif stat.S_ISREG(found.st_mode):
        _show_read_only(_path_of(entry), shown)


def _show_read_only(real: str, shown: str) -> None:
    os.mknod(shown)
    try:
        kernel.bind_read_only(real, shown)
    except OSError as error:  # It may be mounted and writable, so this must not be passed over.
        raise RuntimeError(f"{shown.removeprefix(_ROOT)}: {error.strerror}") from error


def _overlay(folder: int, path: str) -> None:
    layer = f"{_STAGE}/{os.urandom(8).hex()}"
    for made in (f"{layer}/upper", f"{layer}/work", _ROOT + path):
        os.makedirs(made, exist_ok=True)
    _make_like(os.fstat(folder), f"{layer}/upper")
    options = f"lowerdir={_path_of(folder)},upperdir={layer}/upper,workdir={layer}/work,userxattr"
    kernel.mount("overlay", _ROOT + path, options)


def _make_like(found: os.stat_result, path: str) -> None:
    with suppress(OSError):  # An ordinary user cannot give a file away.
        os.chown(path, found.st_uid, found.st_gid)
    os.chmod(path, found.st_mode & 0o1777)
    os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))


def _make_system_folders() -> None:
    for folder in (*_MADE_ANEW, "/dev/shm"):
        os.mkdir(_ROOT + folder)
        os.chmod(_ROOT + folder, 0o1777 if folder == "/dev/shm" else 0o755)
    for name in _DEVICES:
        _show_read_only(f"/dev/{name}", f"{_ROOT}/dev/{name}")
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        os.symlink(f"/proc/self/fd{target}", f"{_ROOT}/dev/{name}")
    flags = kernel.READ_ONLY | kernel.NO_PROGRAMS_OR_DEVICES
    kernel.mount("proc", f"{_ROOT}/proc", flags=flags)
    with suppress(OSError):  # Few programs miss it.
        kernel.mount("sysfs", f"{_ROOT}/sys", flags=flags)


def _writable_in_var() -> list[str]:
    parents = ("/var", "/var/cache", "/var/lib", "/var/log", "/var/spool")
    paths = (f"{parent}/{name}" for parent in parents for name in _names_in(parent))
    return [path for path in paths if os.access(path, os.W_OK)]


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"
