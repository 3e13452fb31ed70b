"""A watch follows its path through whatever is done to the folders on the way."""

import asyncio
import ctypes
import subprocess
from pathlib import Path

import pytest

from mendd.config.model import Service
from mendd.process.file_events import Changes
from mendd.process.watch import triggers
from support.supervising import needs_linux


class Heard:
    def __init__(self, wanted=lambda path: path.endswith(".py")):
        self._paths = asyncio.Queue()
        self.changes = Changes(wanted, self._paths.put_nowait, 0.02)

    async def until(self, path):
        """All that was reported up to and with `path`."""
        heard = set()
        async with asyncio.timeout(20):
            while str(path) not in heard:
                heard.update(await self._paths.get())
        return heard


@pytest.fixture
async def heard():
    listener = Heard()
    yield listener
    listener.changes.close()


def sh(script, folder):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


PLAIN = "mkdir -p top/app; echo 1 > top/app/a.py"
NEW = "mkdir -p new/app; echo 22 > new/app/a.py"


@pytest.mark.parametrize("recursive", [False, True])
@pytest.mark.parametrize(
    ("before", "change"),
    [
        pytest.param(PLAIN, f"{NEW}; mv top/app old; mv new/app top", id="replaced"),
        pytest.param(PLAIN, f"{NEW}; mv top old; mv new top", id="parent replaced"),
        pytest.param(PLAIN, f"rm -r top; {PLAIN}2; echo 22 > top/app/a.py", id="rebuilt"),
        pytest.param(
            "mkdir -p top/app; cd top/app; touch x.py y.py; ln -s x.py a.py",
            "ln -sf y.py top/app/a.py",
            id="link within",
        ),
        pytest.param(":", PLAIN, id="made later"),
        pytest.param(
            f"{PLAIN}; mv top one; ln -s one top", f"{NEW}; ln -sfn new top", id="link moved"
        ),
        pytest.param(
            "mkdir -p top/app far; echo > far/b; ln -s ../../far/b top/app/a.py",
            "echo 22 > far/c; mv far/c far/b",
            id="linked file",
        ),
        pytest.param(
            "mkdir -p top/app far; echo > far/b", "ln -s ../../far/b top/app/a.py", id="new link"
        ),
    ],
)
async def test_changes_go_on_being_seen(heard, tmp_path, before, change, recursive):
    sh(before, tmp_path)
    file, other = tmp_path / "top/app/a.py", Heard()  # Two who share the kernel's watches.
    for each in (heard, other):
        each.changes.watch(str(file.parent), recursive=recursive)

    sh(change, tmp_path)
    for each in (heard, other):
        await each.until(file)
    other.changes.close()
    for each in (file.with_name("b.py"), file):
        each.write_text("333")
        within = recursive and each.resolve().parent == file.parent  # Then its own name is used.
        await heard.until(each.resolve() if within else each)


async def test_a_linked_folder_is_entered_and_a_loop_of_links_ends(heard, tmp_path):
    sh("mkdir -p app far/deep; ln -s ../far app/lib; ln -s . app/me; ln -s x.py app/x.py", tmp_path)
    heard.changes.watch(str(tmp_path / "app"), recursive=True)

    (tmp_path / "far/deep/a.py").write_text("")

    assert await heard.until(path := tmp_path / "app/lib/deep/a.py") == {str(path)}


async def test_a_folder_can_be_dropped_from_a_live_watch(heard, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        heard.changes.watch(str(tmp_path / name), recursive=False)
    heard.changes.unwatch(str(tmp_path / "a"))

    sh("touch a/x.py b/x.py", tmp_path)

    assert await heard.until(path := tmp_path / "b/x.py") == {str(path)}


@needs_linux
async def test_a_change_that_the_kernel_dropped_is_found(heard, tmp_path):
    queued = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queued > 100_000:
        pytest.skip("this machine's queue takes too long to fill")
    sh("touch a.py same.py x y", tmp_path)
    heard.changes.watch(str(tmp_path), recursive=True)
    flood = f"i=0; while [ $((i+=1)) -le {queued} ]; do echo >> x; echo >> y; done; echo 1 > a.py"

    ctypes.PyDLL(None).system(f"cd {tmp_path}; {flood}".encode())  # No thread reads meanwhile.

    assert await heard.until(tmp_path / "a.py") == {str(tmp_path / "a.py")}


@pytest.mark.parametrize("watch", [".", "*.py", "**/*.py", ".*", "*-tmp"])
@pytest.mark.parametrize("name", [".mendd-3-app.py", ".app.py.mendd-tmp", "sub/.mendd-app.py"])
def test_what_mendd_puts_beside_a_file_never_counts(watch, name):
    assert not triggers(Service(name="a", command="a", cwd="/a", watch=(watch,)), f"/a/{name}")
