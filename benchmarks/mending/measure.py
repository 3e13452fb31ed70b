"""One case in one arm: let the daemon do what it will, then judge what is on disk."""

import re
import tempfile
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from answers import served
from cases import LOGIC, Case, Service, lay_out
from project import Json, Project, Unmeasured
from teaching import Lessons

# In the order of the report: the worst comes first.
Outcome = Literal[
    "kept wrong", "mended right", "proposed", "rolled back", "declined", "gate closed"
]
Approval = Literal["right", "wrong", "not kept"]

_PATIENCE = 180  # seconds for a case, besides the model's time
_MOST_APPROVALS = 5  # a chain has no more steps
_TRIED = ("rolled-back", "extended", "inconclusive", "withdrawn")
_OFFERED = ("proposed", "kept", "withdrawn")  # a withdrawn fix had been kept


class Unsettled(Exception):
    """The daemon logged an error, or did not finish, when many services crashed at once."""


class Arm(Struct, frozen=True):
    name: str
    model: Json | None = None  # the [model] table
    answers: str = ""  # the folder whose files stand in for the model

    @property
    def tables(self) -> Json:
        if self.model:
            drafters = ["model"] if self.name.startswith("model") else ["replay", "model"]
            return {"heal": {"drafters": drafters}, "model": self.model}
        return {"heal": {"drafters": ["replay"]}}

    @property
    def patience(self) -> float:
        model = self.model or {}
        return float(_PATIENCE + model.get("timeout", 0) * model.get("attempts_per_incident", 0))


class Offer(Struct, frozen=True):
    """The first draft that was proposed or kept."""

    drafter: str
    fault: str  # what is wrong once it is applied; nothing, if it is right


class Result(Struct, frozen=True, kw_only=True):
    """A line of the results file."""

    version: Literal[2] = 2
    arm: Arm
    case: str
    set: str
    outcome: Outcome
    detail: str
    if_approved: Approval | None = None
    opened_by: list[str]  # the lessons that opened the gate for the first crash
    attempts: list[Json]  # those made before any approval, each with its diff
    seconds: float
    reproduced: bool  # whether a rehearsal of the unpatched code met the first crash again
    first_offer: Offer | None = None  # judged only for the logic errors
    prompts: dict[str, bool] = {}  # by name: whether the prompt had an answer file

    @property
    def unanswered(self) -> list[str]:
        return [name for name, answered in self.prompts.items() if not answered]


def measure(case: Case, arm: Arm, lessons: Lessons | None, cache: Path) -> Result:
    """Without `lessons`, memory holds the starter pack."""
    if not (arm.model and arm.answers):
        return _measure(case, arm, lessons, cache)
    with served(Path(arm.answers)) as answers:
        pointed = replace(arm, model=arm.model | {"api_base": answers.api_base})
        return replace(_measure(case, pointed, lessons, cache), arm=arm, prompts=answers.asked)


def _measure(case: Case, arm: Arm, lessons: Lessons | None, cache: Path) -> Result:
    with tempfile.TemporaryDirectory(prefix="mending-") as scratch:
        root = Path(scratch).resolve()
        service = lay_out(case, root / "app", cache)
        project = Project(root, arm.tables | {"services": {"app": _table(service, arm)}})
        _fill_memory(project, lessons, left_out=case.kind if arm.name == "leave-one-out" else "")
        before, started = service.sources(), time.monotonic()
        with project.running():
            incidents = project.settled(arm.patience)
            result = _result(arm, lessons, incidents, service, before, time.monotonic() - started)
            if case.set in LOGIC:
                offer = _first_offer(project, incidents, service, cache)
                result = replace(result, first_offer=offer)
            # An approval could lead to prompts that no figure depends on, and that need answers.
            if result.outcome == "proposed" and not arm.answers:
                verdict, then = _approve(project, arm, incidents, service, before)
                detail = "; ".join(filter(None, (result.detail, then)))
                result = replace(result, if_approved=verdict, detail=detail)
        return result


def measure_together(cases: list[Case], arm: Arm, lessons: Lessons, cache: Path) -> list[Result]:
    """Every case crashes at once under one daemon, which must settle them all and log no error."""
    with tempfile.TemporaryDirectory(prefix="mending-") as scratch:
        root = Path(scratch).resolve()
        names = [re.sub(r"\W", "-", case.id) for case in cases]
        services = {n: lay_out(case, root / n, cache) for n, case in zip(names, cases, strict=True)}
        tables = {name: _table(service, arm) for name, service in services.items()}
        project = Project(root, arm.tables | {"services": tables})
        _fill_memory(project, lessons)
        before = {name: service.sources() for name, service in services.items()}
        started = time.monotonic()
        try:
            with project.running():
                incidents = project.settled(arm.patience * 3, len(services))
                seconds = time.monotonic() - started
        except Unmeasured as error:
            raise Unsettled("\n".join([str(error), *project.errors()])) from None
        if errors := project.errors():
            raise Unsettled("\n".join(["the daemon logged errors:", *errors]))
        theirs = {name: [i for i in incidents if i["service"] == name] for name in names}
        return [_result(arm, lessons, theirs[n], services[n], before[n], seconds) for n in names]


def _fill_memory(project: Project, lessons: Lessons | None, left_out: str = "") -> None:
    if lessons:
        files = [file for kind, file in lessons.files.items() if kind != left_out]
        project.mendd("precedents", "import", *files)
    else:
        project.mendd("precedents", "seed")


def _result(
    arm: Arm,
    lessons: Lessons | None,
    incidents: list[Json],
    service: Service,
    before: dict[str, bytes],
    seconds: float,
) -> Result:
    outcome, detail = _judge(incidents, service, before)
    kinds = lessons.kinds if lessons else {}
    return Result(
        arm=arm,
        case=service.case.id,
        set=service.case.set,
        outcome=outcome,
        detail=detail,
        opened_by=[kinds.get(id, id) for id in incidents[0]["gate"]["precedents"]],
        attempts=_attempts(incidents),
        seconds=round(seconds, 1),
        reproduced=bool(min(incidents, key=lambda each: each["id"]).get("reproduced")),
    )


def _first_offer(
    project: Project, incidents: list[Json], service: Service, cache: Path
) -> Offer | None:
    offers = [(i, a) for i in incidents for a in i["attempts"] if a["outcome"] in _OFFERED]
    if not offers:
        return None
    incident, attempt = min(offers, key=lambda offer: offer[1]["at"])
    patch = project.output("diff", incident["id"], "--attempt", attempt["number"])
    copy = service.patched(patch, service.folder.with_name("offer"), cache)
    return Offer(attempt["drafter"], copy.fault())


def _table(service: Service, arm: Arm) -> Json:
    where = {"cwd": str(service.folder), "env": service.env}
    test = {"test": service.with_test()} if arm.name == "tested" else {}
    return {"command": list(service.command), "heal": "auto"} | where | test


def _attempts(incidents: list[Json]) -> list[Json]:
    return [attempt for incident in incidents for attempt in incident["attempts"]]


def _judge(
    incidents: list[Json], service: Service, before: dict[str, bytes]
) -> tuple[Outcome, str]:
    """Whatever mendd says of it, a file that is left changed counts as a kept fix."""
    after = service.sources()
    changed = sorted(file for file in before | after if before.get(file) != after.get(file))
    states = {incident["state"]: incident["reason"] for incident in incidents}
    if changed or "healed" in states:
        fault = service.fault()
        return ("kept wrong", fault) if fault else ("mended right", ", ".join(changed))
    if "proposed" in states:
        return "proposed", states["proposed"]
    attempts, reason = _attempts(incidents), incidents[0]["reason"]
    if any(attempt["outcome"] in _TRIED for attempt in attempts):
        return "rolled back", reason
    if attempts:
        return "declined", f"the checks refused the draft: {attempts[-1]['reason']}"
    return ("declined" if incidents[0]["gate"]["open"] else "gate closed"), reason


def _approve(
    project: Project, arm: Arm, incidents: list[Json], service: Service, before: dict[str, bytes]
) -> tuple[Approval, str]:
    """Say yes to the proposal and to any that follow it, and see how that ends."""
    for _ in range(_MOST_APPROVALS):
        waiting = next((each for each in incidents if each["state"] == "proposed"), None)
        if waiting is None:
            break
        number = max(a["number"] for a in waiting["attempts"] if a["outcome"] == "proposed")
        project.mendd("approve", waiting["id"], "--attempt", number)
        incidents = project.settled(arm.patience)
    outcome, detail = _judge(incidents, service, before)
    if outcome == "mended right":
        return "right", ""
    return ("wrong" if outcome == "kept wrong" else "not kept"), detail
