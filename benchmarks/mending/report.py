"""The results as text, with the failures first."""

from collections.abc import Iterator
from typing import get_args

from cases import SETS
from measure import Outcome, Result
from project import plain

_IF_APPROVED = {
    "right": "approving it is right",
    "wrong": "approving it KEEPS A WRONG FIX",
    "not kept": "approving it keeps nothing",
}


def report(results: list[Result]) -> Iterator[str]:
    for outcome in get_args(Outcome):
        found = [result for result in results if result.outcome == outcome]
        yield f"{outcome}: {len(found)}"
        for result in found:
            yield from _case(result)
    yield ""
    for name in SETS:
        if outcomes := [result.outcome for result in results if result.set == name]:
            counts = ", ".join(f"{outcomes.count(each)} {each}" for each in get_args(Outcome))
            yield f"{name}, {len(outcomes)} cases: {counts}"


def _case(result: Result) -> Iterator[str]:
    verdict = f"{_IF_APPROVED[result.if_approved]}: " if result.if_approved else ""
    yield plain(f"  {result.case} ({result.set}): {verdict}{result.detail}")
    if result.arm.name == "leave-one-out" and result.opened_by:
        yield f"    the gate was opened by {', '.join(result.opened_by)}"
    if result.outcome == "kept wrong":
        for attempt in result.attempts:
            if attempt["outcome"] == "kept":
                yield from (plain(f"    {line}") for line in attempt["diff"].splitlines())
