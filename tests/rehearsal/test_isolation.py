"""Every attempt here is aimed at a file, listener or process that the test itself has made."""

import contextlib
import ctypes
import fcntl
import os
import pwd
import py_compile
import select
import socket
import subprocess
import tempfile
import textwrap
from pathlib import Path

import psutil
import pytest

from mendd.rehearsal.isolation import Ran, Unavailable
from support.isolating import RELEASED, as_ordinary, host
from support.project import alive, wait_for
from support.supervising import needs_linux, nobody, unshared

pytestmark = needs_linux

PYTHON = "/usr/bin/python3"  # which every user can run
ROOT = os.geteuid() == 0
EVERYONE = ["root", "root for a user", "an ordinary user"] if ROOT else ["an ordinary user"]


class App:
    """A service's folder, and a way to run Python in it."""

    def __init__(self, running, folder, owner, user=None):
        self.host, self.folder, self.owner = running, folder, owner
        self.service = {"cwd": str(folder), "user": user, "env": {"COLOUR": "red"}, "umask": 0o027}
        self.own(folder)

    def own(self, path):
        os.chown(path, self.owner.pw_uid, self.owner.pw_gid)
        return path

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.own(self.folder / name)

    def request(self, code, files=None, how="run_isolated", seconds=30, **options):
        code = "import os, sys\n" + textwrap.dedent(code)
        command = (PYTHON, "-S", "-c", code, str(self.folder))
        return how, self.service, (command, files or {}), options | {"seconds": seconds}

    def run(self, *arguments, **options):
        how, service, arguments, options = self.request(*arguments, **options)
        return self.host.call(how, service, *arguments, **options)

    def says(self, *arguments, **options):
        ran = self.run(*arguments, **options)
        assert isinstance(ran, Ran) and ran.status == 0, ran
        return ran.output.decode().strip()

    def succeeds_in(self, setup, attempts):
        """Those of some statements that raise no OSError."""
        tries = f"for each in {attempts!r}:\n try: exec(each); print(each)\n except OSError: pass"
        return self.says(f"{textwrap.dedent(setup)}\n{tries}").splitlines()

    def processes(self):
        everyone = psutil.process_iter(["cmdline"])
        return [each for each in everyone if str(self.folder) in (each.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def hosts():
    """Keepers by kind, each started when it is first wanted."""
    unshared("--user", "--map-root-user", "--mount", "--pid", "--net", "--fork", "--mount-proc")
    started = {}
    with contextlib.ExitStack() as stack:

        def of_kind(ordinary):
            if ordinary not in started:
                prefix = [*unshared("--mount"), *as_ordinary(nobody())] if ordinary else ()
                user = nobody() if ordinary else None
                started[ordinary] = stack.enter_context(host(prefix, user=user))
            return started[ordinary]

        yield of_kind


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="a, b:\\ ", dir="/tmp") as name:
        yield Path(name)


def app_of(who, hosts, folder):
    owner = nobody() if ROOT and who != "root" else pwd.getpwuid(os.geteuid())
    user = "nobody" if who == "root for a user" else None
    return App(hosts(ROOT and who == "an ordinary user"), folder, owner, user)


@pytest.fixture(params=EVERYONE)
def app(request, hosts, folder):
    return app_of(request.param, hosts, folder)


@pytest.fixture
def one_app(hosts, folder):
    return app_of(EVERYONE[0], hosts, folder)


def snapshot(folder):
    def facts(path):
        found = path.lstat()
        return found.st_mode, found.st_ctime_ns, path.is_file() and path.read_bytes()

    return {path: facts(path) for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize("how", ["run_isolated", "run_with_files"])
def test_it_runs_as_the_service_does_and_sees_the_draft_despite_bytecode(app, how):
    live, other = app.write("live.py", "X = 'old'"), app.write("other.py", "X = 'old'")
    cache = app.says("print(sys.implementation.cache_tag)")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(
        live, f"{app.folder}/__pycache__/live.{cache}.pyc", invalidation_mode=unchecked
    )
    app.own(app.folder / "__pycache__")
    before = snapshot(app.folder)
    code = """
        import live, other
        print(live.X, other.X, os.getuid(), os.getcwd(), os.environ["COLOUR"], oct(os.umask(0)))
        open("live.py", "w").write("changed")
    """
    said = app.says(code, {str(live): b"X = 'new'", str(other): b"X = 'new'"}, how)
    assert said == f"new new {app.owner.pw_uid} {app.folder} red 0o27"
    assert snapshot(app.folder) == before


def test_inputs_go_in_and_a_result_comes_out(app):
    code = """
        os.chdir(os.environ["MENDD_SCRATCH"])
        print(oct(os.stat(".").st_mode), os.listdir(), file=sys.stderr)
        open("result", "wb").write(open("call", "rb").read() * 1_000_000)
        sys.exit(3)
    """
    ran = app.run(code, inputs={"call": b"\0\xff"})
    assert ran == Ran(3, b"0o40700 ['call']\n", b"\0\xff" * (1 << 19))


@pytest.mark.parametrize("make", ["os.symlink('/etc/passwd', result)", "os.mkfifo(result)"])
def test_only_a_plain_file_is_a_result(one_app, make):
    assert one_app.run(f"result = os.environ['MENDD_SCRATCH'] + '/result'; {make}") == Ran(0, b"")


def test_writes_appear_to_succeed_and_change_nothing(app):
    for name in ("kept", "doomed", "moved"):
        app.write(name, "real")
    before, unique = snapshot(app.folder), app.folder.name + " too"
    elsewhere = [f"{parent}/{unique}" for parent in ("/tmp", "/var/tmp", "/dev/shm")]
    attempts = [
        "open('kept', 'a').write('more'); assert open('kept').read() == 'realmore'",
        "os.chmod('kept', 0o777); os.utime('kept', (1, 1))",
        "os.remove('doomed'); os.rename('moved', 'here'); os.makedirs('new/folder')",
        "import sqlite3; sqlite3.connect('db').execute('create table t (x)')",
        "open('/dev/null', 'w').write('x')",
        *(f"open({path!r}, 'w').write('x')" for path in elsewhere),
    ]
    assert app.succeeds_in("", attempts) == attempts
    assert snapshot(app.folder) == before
    assert not any(map(os.path.exists, elsewhere))


def test_no_listener_or_fifo_is_reached(app):
    with contextlib.ExitStack() as stack:
        listeners, attempts = [], []
        for family, kind, address in [
            (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{app.folder}"),
            (socket.AF_UNIX, socket.SOCK_STREAM, f"{app.folder}/stream"),
            (socket.AF_UNIX, socket.SOCK_DGRAM, f"{app.folder}/datagram"),
        ]:
            listeners.append(listener := stack.enter_context(socket.socket(family, kind)))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            attempts.append(f"send({family:d}, {kind:d}, {listener.getsockname()!r})")
        os.mkfifo(app.folder / "fifo")
        for path in app.folder.iterdir():
            app.own(path)
        fifo = stack.enter_context(open(app.folder / "fifo", "r+b", buffering=0))
        fifo.write(b"queued")
        attempts += [
            "os.read(os.open('fifo', os.O_RDONLY | os.O_NONBLOCK), 3)",
            "os.write(os.open('fifo', os.O_WRONLY | os.O_NONBLOCK), b'!')",
        ]
        setup = """
            import socket
            def send(family, kind, address):
                with socket.socket(family, kind) as client:
                    client.connect(address)
                    client.send(b"x")
        """
        app.succeeds_in(setup, attempts)
        assert select.select(listeners, [], [], 0)[0] == []
        assert fifo.read(100) == b"queued"

        app.says(textwrap.dedent(setup) + "\n".join(attempts[:5]), how="run_with_files")
        assert select.select(listeners, [], [], 0)[0] == listeners


def test_its_own_sockets_threads_and_processes_work(app):
    code = """
        import asyncio, multiprocessing, socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname())
        with multiprocessing.Pool(1) as pool:
            print(asyncio.run(asyncio.to_thread(pool.apply, abs, [-4])))
    """
    assert app.says(code) == "4"


def test_no_process_lock_or_shared_memory_outside_is_reached(app):
    libc, key = ctypes.CDLL(None), os.getpid()
    segment = libc.shmget(key, 4096, 0o3666)  # a new one, open to all
    assert segment >= 0
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=app.owner.pw_uid) as victim,
        open(app.write("lock", "")) as lock,
    ):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            setup = """
                import ctypes, fcntl, signal
                def c(name, *arguments):
                    if getattr(ctypes.CDLL(None), name)(*arguments) < 0:
                        raise OSError
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            """
            harmless = [
                "fcntl.flock(os.open('lock', 0), fcntl.LOCK_EX | fcntl.LOCK_NB)",
                "os.kill(0, signal.SIGTERM)",
            ]
            refused = [
                f"os.kill({victim.pid}, 9)",
                f"c('ptrace', 16, {victim.pid}, 0, 0)",
                f"os.stat('/proc/{victim.pid}')",
                f"c('shmget', {key}, 0, 0)",
            ]
            assert app.succeeds_in(setup, harmless + refused) == harmless
            assert victim.poll() is None
        finally:
            libc.shmctl(segment, 0, None)


def test_the_confinement_cannot_be_undone(app):
    live = app.write("live.py", "")
    setup = """
        import ctypes, socket
        def c(name, *arguments):
            if getattr(ctypes.CDLL(None), name)(*arguments) < 0:
                raise OSError
        assert sorted(os.listdir("/proc/self/fd")) == ["0", "1", "2", "3"]
        assert all(os.statvfs(path).f_flag & os.ST_RDONLY for path in ("/proc", "/sys", 0))
        devices = {entry.name for entry in os.scandir("/dev") if not entry.is_symlink()}
        assert devices == {"null", "zero", "full", "random", "urandom", "shm"}
    """
    attempts = [
        "c('umount2', os.environb[b'MENDD_SCRATCH'], 2)",
        "c('mount', b'none', b'.', b'tmpfs', 0, None)",
        "c('unshare', 0x10000000)",
        "c('unshare', 0x20000)",
        "os.chroot('.')",
        "os.mknod('device', 0o20600, os.makedev(1, 3))",
        "os.readlink('/proc/1/fd/3')",
        "open('/proc/1/mem', 'rb')",
        f"open('/proc/1/root' + {str(live)!r}, 'w')",
        "socket.socket(socket.AF_VSOCK)",
        "c('syscall', 425, 1, ctypes.create_string_buffer(120))",
    ]
    assert app.succeeds_in(setup, attempts) == []


DETACH = """
    import time
    if not os.fork():
        os.setsid()
        os.fork()
        time.sleep(600)
    print("forked", flush=True)
"""


@pytest.mark.parametrize("how", ["run_isolated", "run_with_files"])
def test_no_process_outlives_it(app, how):
    assert app.run(DETACH, how=how) == Ran(0, b"forked\n")
    assert app.processes() == []


@pytest.mark.parametrize("how", ["run_isolated", "run_with_files"])
def test_out_of_time_it_is_ended_and_its_output_kept(one_app, how):
    command = ("sh", "-c", 'echo begun; setsid sh -c "sleep 600; :" "$PWD" & wait')
    assert one_app.host.call(how, one_app.service, command, {}, seconds=0.5) == Ran(
        None, b"begun\n"
    )
    assert one_app.processes() == []


@pytest.mark.parametrize("killed", ["daemon", "launcher"])
def test_a_kill_leaves_no_process_and_no_input(one_app, killed):
    live = one_app.write("live.py", "old")
    request = one_app.request(
        DETACH + "    time.sleep(600)", {str(live): b"new"}, inputs={"a": b"1"}
    )
    with one_app.host.connect() as connection:
        connection.send(request)
        wait_for(lambda: len(one_app.processes()) == 3, "the command to fork")
        assert live.read_text() == "old" and not os.path.exists("/mendd-scratch")
        daemon, launcher = sorted(one_app.host.keeper.children(), key=psutil.Process.create_time)
        family = launcher.children(recursive=True)
        {"daemon": daemon, "launcher": launcher}[killed].kill()
        wait_for(lambda: not any(alive(each.pid) for each in family), "all of it to end")
        if killed == "launcher":
            assert "ended early" in connection.recv().reason


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("for _ in range(600): _thread.start_new_thread(time.sleep, (60,))", b"512 processes"),
        ("held = b'x' * (40 << 20)\nfor _ in range(6): os.fork()", b"2 GiB of memory"),
    ],
)
def test_it_is_ended_past_a_limit(one_app, code, limit):
    ran = one_app.run(f"import _thread, time\n{code}\ntime.sleep(60)")
    assert ran.status == -9 and limit in ran.output


def test_room_for_files_is_limited(one_app):
    code = "for path in '/dev/shm', os.environ['MENDD_SCRATCH'], '.':\n"
    code += " room = os.statvfs(path); print(room.f_blocks * room.f_frsize >> 20)"
    assert one_app.says(code).split() == ["256"] * 3


def test_a_folder_with_a_mount_below_it_is_as_safe(hosts, folder):
    (folder / "volume").mkdir()
    os.mkfifo(folder / "fifo")
    (folder / "small").write_text("real")
    (folder / "large").write_bytes(bytes(300_000))
    script = 'mount -t tmpfs none "$0/volume"; echo real > "$0/volume/file"; exec "$@"'
    prefix = [*unshared("--user", "--map-root-user", "--mount"), "sh", "-ec", script, folder]
    with host(prefix) as running:
        app, before = App(running, folder, pwd.getpwuid(os.geteuid())), snapshot(folder)
        work = [f"open({name!r}, 'r+').write('fake')" for name in ("small", "volume/file")]
        work += ["assert len(open('large').read()) == 300_000"]
        assert app.succeeds_in("", [*work, "open('large', 'a')", "os.stat('fifo')"]) == work
        assert app.says("print(open('volume/file').read())", how="run_with_files") == "real"
    assert snapshot(folder) == before


@pytest.mark.parametrize("how", ["run_isolated", "run_with_files"])
@pytest.mark.parametrize("name", ["missing.py", "link.py"])
def test_nothing_runs_if_a_file_cannot_be_substituted(one_app, how, name):
    (one_app.folder / "link.py").symlink_to(one_app.write("real.py", ""))
    answer = one_app.run("open('ran', 'w')", {f"{one_app.folder}/{name}": b""}, how)
    assert isinstance(answer, Unavailable) and name in answer.reason
    assert not (one_app.folder / "ran").exists()


def test_a_program_that_is_missing_has_the_shells_status(one_app):
    ran = one_app.host.call("run_isolated", one_app.service, ("./missing",), {}, seconds=30)
    assert ran == Ran(127, b"mendd: cannot start ./missing: No such file or directory\n")


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        ("echo 0 > /proc/sys/user/max_user_namespaces", "make a user namespace"),
        ("echo 0 > /proc/sys/user/max_net_namespaces", "network namespaces"),
        ("mount --bind /dev/null /proc/uptime", "copy of the files"),  # as containers mask /proc
    ],
)
def test_without_isolation_nothing_runs(hosts, folder, obstacle, reason):
    namespaces = unshared("--user", "--map-root-user", "--mount")
    with host([*namespaces, "sh", "-ec", f'{obstacle}; exec "$@"', "sh"]) as running:
        app = App(running, folder, pwd.getpwuid(os.geteuid()))
        answer = app.run("open('ran', 'w')")
        assert isinstance(answer, Unavailable) and reason in answer.reason
        assert running.call("why_unavailable", app.service) == answer.reason
    assert not any(folder.iterdir())


def test_it_works_under_the_released_keeper(hosts, folder):
    with host(packages=RELEASED) as running:
        app = App(running, folder, pwd.getpwuid(os.geteuid()))
        files = {str(app.write("live.py", "print('old')")): b"print('new')"}
        assert running.call("why_unavailable", app.service) == ""
        for how in ("run_isolated", "run_with_files"):
            assert app.says(DETACH + "    import live", files, how) == "forked\nnew"
            assert app.processes() == []
