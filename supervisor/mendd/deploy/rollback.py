"""When a service goes back unasked, and running the `rollback` command that its users wrote."""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from mendd.base.users import other_user
from mendd.config.model import Service
from mendd.crash import libraries
from mendd.crash.fault import fault_of
from mendd.crash.model import Crash
from mendd.deploy.packages import requirements
from mendd.deploy.snapshots import code_of
from mendd.heal import commands
from mendd.process.launch import command_launch
from mendd.process.unit import Unit
from mendd.store.deployments import Deployment, GoodRun, Snapshot

IN_A_ROW = 2  # failed starts, before a service goes back unasked


def why_not_unasked(
    service: str,
    crash: Crash,
    good: GoodRun,
    now: Snapshot,
    earlier: Sequence[Deployment],
    own_files: Collection[str],
) -> str:
    """For a service that has changed and has not held. `own_files` hold only mendd's fixes."""
    # A missing module or variable, or a package that does not fit, is the deployment's doing.
    # A database that is down is not.
    lacks = fault_of(crash).family in ("module", "key") or libraries.broken_at(crash)
    if crash.cause == "environment" and not lacks:
        return "what failed lies outside the service"
    gone_back = [each for each in earlier if each.going_back and service in each.before]
    if any(each.began_at > good.at and service in each.services for each in gone_back):
        return "it has not held since the last rollback"
    if any(each.before[service] == code_of(now) and service in each.services for each in gone_back):
        return "it has been rolled back from this very code before"
    if edited := [file for file in now.dirty if file not in own_files]:
        return f"{edited[0]} has uncommitted edits, which that might destroy"
    return ""


def who_goes_back(goods: Mapping[str, GoodRun], record: Deployment) -> list[str]:
    """The latest good run first, since a job's or a stopped service's may be several behind."""
    names = sorted(goods, key=lambda name: -goods[name].at)
    if record.moved:
        return [name for name in names if name in record.moved]
    codes = {name: code_of(good.snapshot) for name, good in goods.items()}
    unproven = [name for name in names if record.before.get(name) not in codes.values()]
    # Where there is neither git nor a link, a change of files does not show.
    return unproven or [name for name in names if record.before.get(name) == codes[name]]


def target_of(good: Snapshot) -> str:
    return f"commit {good.commit[:7]}" if good.commit else good.release


async def run(unit: Unit, good: Snapshot, key: str) -> str:
    """What went wrong, if anything. For one `key`, the keeper runs it once."""
    spec = unit.spec
    assert spec.rollback
    launch = command_launch(spec, 0, spec.rollback)
    if not os.path.isdir(spec.cwd):  # A link that leads nowhere is what must be taken back.
        launch["cwd"] = good.folder
    with _file_for(spec, requirements(good.packages)) as path:
        launch["env"] |= {
            "MENDD_GOOD_COMMIT": good.commit,
            "MENDD_GOOD_RELEASE": good.release,
            "MENDD_GOOD_REQUIREMENTS": path,
        }
        report = await unit.keeper.run_once(key, launch, spec.test_timeout)
    return commands.problem_in(spec, "rollback", report)


@contextlib.contextmanager
def _file_for(spec: Service, text: str) -> Iterator[str]:
    """Not in mendd's own folder, which the service's user cannot read."""
    import tempfile

    fd, path = tempfile.mkstemp(prefix="mendd-requirements-", suffix=".txt")
    with open(fd, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
        with contextlib.suppress(OSError):
            if user := other_user(spec.user):
                os.fchown(fd, user.uid, user.gid)
    yield path  # If the daemon is ending, the command goes on and still needs the file.
    with contextlib.suppress(OSError):
        os.unlink(path)
