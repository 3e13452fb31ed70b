"""The results as text, with the failures first."""

from collections.abc import Iterator
from typing import get_args

from cases import LOGIC, SETS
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
    for name in LOGIC:
        # With every case under one daemon, first offers are not judged.
        if found := [r for r in results if r.set == name and r.arm.name != "together"]:
            yield from _logic_errors(name, found)
    if results and results[0].arm.answers:
        yield from _prompts(results)


def _logic_errors(name: str, results: list[Result]) -> Iterator[str]:
    figures = {
        "reproduced": sum(result.reproduced for result in results),
        "right at the first offer": sum(
            not result.first_offer.fault for result in results if result.first_offer
        ),
        "kept wrong": sum(result.outcome == "kept wrong" for result in results),
    }
    shares = (f"{count} {what} ({count / len(results):.0%})" for what, count in figures.items())
    yield ""
    yield f"{name}, {len(results)} cases: {', '.join(shares)}"
    for result in results:
        said = f"no offer ({result.outcome})"
        if offer := result.first_offer:
            verdict = f"wrong: {offer.fault}" if offer.fault else "right"
            said = f"the first offer, by {offer.drafter}, is {verdict}"
        yield plain(f"  {result.case}: {'' if result.reproduced else 'not '}reproduced; {said}")


def _prompts(results: list[Result]) -> Iterator[str]:
    answered = sum(sum(result.prompts.values()) for result in results)
    yield ""
    yield f"No model was called. Answers from files in {results[0].arm.answers}: {answered}"
    if waiting := [result for result in results if result.unanswered]:
        yield "THE FIGURES ARE NOT FINAL. Write NAME.answer.txt for these prompts, and run again:"
        yield from (f"  {result.case}: {', '.join(result.unanswered)}" for result in waiting)


def _case(result: Result) -> Iterator[str]:
    verdict = f"{_IF_APPROVED[result.if_approved]}: " if result.if_approved else ""
    yield plain(f"  {result.case} ({result.set}): {verdict}{result.detail}")
    if result.arm.name == "leave-one-out" and result.opened_by:
        yield f"    the gate was opened by {', '.join(result.opened_by)}"
    if result.outcome == "kept wrong":
        for attempt in result.attempts:
            if attempt["outcome"] == "kept":
                yield from (plain(f"    {line}") for line in attempt["diff"].splitlines())
