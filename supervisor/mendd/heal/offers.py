"""A diff that a person, or their coding agent, offers as an incident's next draft."""

import os

from mendd.code import encoding, unified
from mendd.draft.types import Declined, Draft
from mendd.errors import BadInput, MenddError
from mendd.heal import editable
from mendd.heal.case import Case
from mendd.heal.flow import Flow
from mendd.heal.targets import Target, targets
from mendd.store.incident import Attempt

LONGEST = 200_000  # characters


async def attempt_from(patch: str, by: str, case: Case, flow: Flow) -> Attempt:
    """It goes through the same checks as any draft, one file after another."""
    diffs, target = unified.files_in(patch[: LONGEST + 1]), targets(case, flow.home)[-1]
    if len(patch) > LONGEST or len(diffs) > editable.MOST_FILES:
        limit = f"{LONGEST:,} characters and {editable.MOST_FILES} files"
        raise BadInput(f"The patch is over the limit of {limit}. Offer only the fix.")
    if not diffs:
        raise BadInput("That is not a unified diff. Make one with `git diff` or `diff -u`.")
    if target.obstacle:
        raise MenddError(f"No patch can be tried: {target.obstacle}.")
    attempt, files = None, dict[str, bytes]()
    for diff in diffs:
        file = _file_named(diff, case)
        try:
            if file in files:
                raise ValueError("the patch names it twice")
            files[file] = editable.read_editable(case.tree, file, flow.home)
            before = encoding.decode(files[file])
            after = await flow.workers.call(_applied, diff, before)
        except (OSError, ValueError, MenddError) as error:
            why = getattr(error, "strerror", None) or error
            raise BadInput(f"{file} cannot be patched: {why}. Make the diff again.") from error
        note = f"offered by {by}"
        draft = Draft(drafter="proposal", file=file, before=before, after=after, note=note)
        found = await flow.drafters.examine(
            case, Target(target.crash, files, "", attempt), draft, ()
        )
        if isinstance(found, Declined):
            raise BadInput(f"{found.reason}. Make the diff again.")
        if (attempt := found).outcome == "refused":
            break
    assert attempt
    return attempt


def _applied(diff: unified.FileDiff, before: str) -> str:
    try:
        return unified.apply(diff, before)
    except ValueError as error:
        raise BadInput(str(error)) from error


def _file_named(diff: unified.FileDiff, case: Case) -> str:
    """Its path may start anywhere above the service's folder, as at the top of a repository."""
    if "/dev/null" in diff.names:
        raise BadInput("The patch adds or deletes a file, which mendd never does. Deploy it.")
    for parts in (name.split("/") for name in reversed(diff.names)):
        for file in ("/".join(parts[n:]) for n in range(len(parts)) if parts[n]):
            if os.path.isfile(case.tree.path(file)):
                return os.path.normpath(file)
    # An installed Node package has its name before the paths that its project has.
    ending = "/" + diff.names[1].removeprefix("b/")
    if case.tree.is_installed and (
        known := [f for f in case.incident.sources if f.endswith(ending)]
    ):
        return known[0]
    raise BadInput(f"{diff.names[1]} is not in {case.tree.root}. Check the patch's paths.")
