"""Carrying out the daemon's plan: make the namespaces, start the command, watch it, and answer.

The answer is appended to the plan: (status, result), or the reason why nothing was run. The first
answer counts. In isolation, the watcher is process 1 of its namespace, so the command cannot signal
it, and the kernel kills all that is left when it ends.
"""

import marshal
import os
import resource
import select
import signal
import sys
import time
import warnings  # noqa: F401  (os.execvpe imports it, when the library may be out of reach)
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from . import kernel, mirror

MOST_TASKS = 512  # processes and threads
MOST_MEMORY = 2 << 30  # bytes resident, in all processes together
LONGEST_RESULT = 1 << 20
_LOOK_EVERY = 0.01  # seconds


class Plan(SimpleNamespace):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    user: tuple[int, int, list[int]] | None  # uid, gid and groups, unless they are ours
    files: dict[str, bytes]
    inputs: dict[str, bytes] | None  # None if only `files` is wanted, and no isolation
    seconds: float
    channel: int

    def answer(self, answer: tuple[int | None, bytes] | str) -> None:
        os.write(self.channel, marshal.dumps(answer))

    @contextmanager
    def step(self, failure: str) -> Iterator[None]:
        """If anything in the block fails, say so and end this process."""
        try:
            yield
        except Exception as error:
            self.answer(f"{failure} ({str(error).rpartition('] ')[2]})")
            os._exit(1)


def main() -> None:
    plan = _read_plan(*sys.argv[2:])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if plan.inputs is None:
        _run_with_files(plan)
    else:
        _run_isolated(plan, plan.inputs)
    os._exit(0)


def _read_plan(where: str, name: str) -> Plan:
    held = f"/proc/self/fd/{os.open(where, os.O_PATH)}"
    if not os.readlink(held).startswith(f"/memfd:{name}"):  # The number has been used again.
        sys.exit("the daemon no longer waits for this command")
    channel = os.open(held, os.O_RDWR | os.O_APPEND)
    with open(channel, "rb", closefd=False) as file:
        plan = Plan(channel=channel, **marshal.loads(file.read()))
    with open("/proc/self/environ", "rb") as file:  # as it was before Python set a locale in it
        pairs = (os.fsdecode(pair).partition("=") for pair in file.read().split(b"\0"))
        plan.env = {key: value for key, _, value in pairs if key} | plan.env
    return plan


def _run_with_files(plan: Plan) -> None:
    with plan.step("the kernel does not let mendd make a mount namespace"):
        if os.geteuid():
            _enter_user_namespace()
        kernel.call("unshare", kernel.NEW_MOUNTS)
        kernel.call("mount", None, "/", None, kernel.ALL_FOLLOWING, None)
    plan.env["PYTHONDONTWRITEBYTECODE"] = "1"  # or the substitutes' would land in the real cache
    plan.answer((_watch(_start(plan), plan.seconds, limited=False), b""))


def _run_isolated(plan: Plan, inputs: dict[str, bytes]) -> None:
    with plan.step("the kernel does not let mendd make a user namespace"):
        _write("/proc/self/oom_score_adj", "1000")  # Short of memory, kill this before a service.
        _enter_user_namespace()
    with plan.step("the kernel does not let mendd make mount, process and network namespaces"):
        _write("/proc/sys/user/max_user_namespaces", "0")  # One more would bring privileges back.
        spaces = kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_NETWORK | kernel.NEW_IPC
        kernel.call("unshare", spaces)
        kernel.call("mount", None, "/", None, kernel.ALL_PRIVATE, None)
        kernel.start_loopback()
        if watcher := os.fork():
            os.waitpid(watcher, 0)
            return
        kernel.guard_this_process()
    with plan.step("the kernel does not let mendd make a throw-away copy of the files"):
        named = [plan.env[key] for key in ("HOME", "TMPDIR") if key in plan.env]
        mirror.enter_mirror(plan.cwd, named)
        mirror.fill_scratch(inputs, *(plan.user or (os.geteuid(), os.getegid()))[:2])
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)  # The real one's mode could be changed.
    plan.env["MENDD_SCRATCH"] = mirror.SCRATCH
    status, result = _watch(_start(plan), plan.seconds, limited=True), b""
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        result = os.read(os.open(f"{mirror.SCRATCH}/result", flags), LONGEST_RESULT)
    plan.answer((status, result))


def _enter_user_namespace() -> None:
    """One in which every id means what it did. Only a process outside it can map more than one."""
    process, (entered, tell) = f"/proc/{os.getpid()}", os.pipe()
    if not (mapper := os.fork()):
        try:
            os.close(tell)
            if os.read(entered, 1):
                _map_ids(process)
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    kernel.call("unshare", kernel.NEW_USERS)
    os.write(tell, b".")
    if code := os.waitstatus_to_exitcode(os.waitpid(mapper, 0)[1]):
        raise OSError(code, os.strerror(code), "uid_map")


def _map_ids(process: str) -> None:
    if os.geteuid():
        _write(f"{process}/setgroups", "deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}") as ours:
            ranges = [(own, 1)] if os.geteuid() else [line.split()[::2] for line in ours]
        _write(f"{process}/{name}", "".join(f"{at} {at} {count}\n" for at, count in ranges))


def _start(plan: Plan) -> int:
    with plan.step("the draft could not be put in place of the file"):
        mirror.substitute(plan.files, plan.env.get("PYTHONPYCACHEPREFIX"))
    if command := os.fork():
        return command
    with plan.step("the command could not be confined"):
        os.setsid()  # A signal to its group must not reach the launcher.
        if plan.inputs is not None:
            _lower(resource.RLIMIT_NPROC, 2 * MOST_TASKS)  # at once, but not for root
            _lower(resource.RLIMIT_CORE, 1)  # With 0, a core would still go to a collector.
            kernel.give_up_privileges()
    with plan.step("the command could not be given the service's user and folder"):
        if plan.user:
            os.setgroups(plan.user[2])
            os.setgid(plan.user[1])
            os.setuid(plan.user[0])
        os.chdir(plan.cwd)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(plan.argv[0], plan.argv, plan.env)
    except (OSError, ValueError) as error:
        _say(f"cannot start {plan.argv[0]}: {getattr(error, 'strerror', error)}")
        os._exit(127)


def _watch(command: int, seconds: float, *, limited: bool) -> int | None:
    """Wait for the command's status. Whatever still runs afterwards is ended when we end."""
    deadline, ended = time.monotonic() + seconds, kernel.process_handle(command)
    while (left := deadline - time.monotonic()) > 0:
        select.select([ended], [], [], min(left, _LOOK_EVERY) if limited else left)
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == command:
                return os.waitstatus_to_exitcode(child[1])
        if limited and (excess := _excess()):
            os.kill(command, signal.SIGKILL)
            _say(f"ended for using more than {excess}")
            return -signal.SIGKILL.value
    return None


def _excess() -> str:
    """The limit that this namespace's processes have passed, if any. No rlimit covers a sum."""
    tasks = memory = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            tasks += int(fields[17])
            memory += int(fields[21]) * resource.getpagesize()
        if tasks > MOST_TASKS:
            return f"{MOST_TASKS} processes and threads"
    return f"{MOST_MEMORY >> 30} GiB of memory" if memory > MOST_MEMORY else ""


def _lower(limit: int, most: int) -> None:
    with suppress(ValueError):  # It is lower already.
        resource.setrlimit(limit, (most, most))


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _say(text: str) -> None:
    os.write(2, os.fsencode(f"mendd: {text}\n"))
