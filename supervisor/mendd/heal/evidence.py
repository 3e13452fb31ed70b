"""What shows that a fix which held has mended its crash, rather than not met it again."""

from pathlib import PurePath

from mendd.config.model import Service
from mendd.crash.model import Crash
from mendd.heal.case import launch_of
from mendd.store.incident import Incident


def evidence(incident: Incident, spec: Service, *, inputs_changed: bool = False) -> str:
    """For the latest attempt, in words, or nothing.

    `inputs_changed` says that a file which the service reads changed after its last crash.
    """
    attempt = incident.attempts[-1]
    choices = [step for step in attempt.steps if step.choice]
    like_for_like = not incident.held_since and incident.launch == launch_of(spec)
    at_once = like_for_like and incident.lasted < spec.window and not incident.survived
    if at_once and not choices:
        return f"it crashed after {incident.lasted:.1f} s unpatched, and held when patched"
    judged = choices or attempt.steps[:1]
    if all(step.failed_before for step in judged):
        return f"{judged[0].failed_before} failed before the fix and passed after it"
    if attempt.rehearsal and attempt.rehearsal.verdict == "fixes":
        return "in a rehearsal, the call that failed unpatched got past the fault"
    # One crash and then a quiet window shows nothing of a choice: the bad input may have gone.
    starts = max(incident.starts.values(), default=0)
    own_fault = all(step.crash.fingerprint == incident.crash.fingerprint for step in choices)
    if at_once and starts > 1 and own_fault and not inputs_changed:
        return f"it crashed alike on {starts} starts in a row unpatched, and held when patched"
    is_enough = spec.heal == "eager" and not incident.survived  # Silence is not proof.
    return 'it held, and heal is "eager"' if is_enough else ""


def shows_fault(output: str, crash: Crash) -> bool:
    """Whether a command failed with this fault: the same error, in its words or at its line.

    Test runners each print a traceback in a form of their own, so this reads no more than that.
    """
    if not crash.type or crash.type not in output:
        return False
    name = PurePath(crash.file or "").name
    places = (f'{name}", line {crash.line},', f"{name}:{crash.line}:", f"{name}:{crash.line})")
    return crash.headline in output or any(place in output for place in places)
