"""Ways to mend a call that passes too few arguments, or too many."""

import ast
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

from mendd.code.edits import Editor
from mendd.code.syntax import Function, last_name
from mendd.draft.replay.ways.way import POSSIBLE, SHOWN, USUAL, Failure, Way, swap

_OWNERS = {"self", "cls"}


def ways(failure: Failure) -> Iterator[Way]:
    source, call, said = failure.source, failure.node, failure.fault.said
    if not isinstance(call, ast.Call):
        return
    name = said.owner.rpartition(".")[2]
    callee = next((each for each in source.all(Function) if each.name == name), None)
    takes = [each.arg for each in callee.args.args] if callee else []
    too_few = said.family == "missing-argument"
    if callee and not too_few and source.enclosing_class(callee) and not _OWNERS & {*takes[:1]}:
        yield Way(SHOWN, f"makes `{name}` static", partial(_make_static, callee))
    given, named = ([*map(source.text_of, each)] for each in (call.args, call.keywords))
    takes = [each for each in takes if each not in _OWNERS]
    for rank, arguments in (_more if too_few else _fewer)(failure, given, takes):
        text = f"{source.text_of(call.func)}({', '.join([*arguments, *named])})"
        yield swap(rank, source, call, text)


def _more(failure: Failure, given: list[str], takes: list[str]) -> Iterator[tuple[int, list[str]]]:
    lacking, at_hand = re.findall(r"'(\w+)'", failure.fault.message), _at_hand(failure)
    # What was left out may come before the end, so that the arguments after it have slipped.
    bare = [each.rpartition(".")[2] for each in given]
    for at, name in enumerate(takes[: len(given)]):
        if name in at_hand and name not in bare and bare[at:] == takes[at + 1 : len(given) + 1]:
            yield SHOWN, [*given[:at], at_hand[name], *given[at:]]
    for cutoff in (1.0, 0.6):
        found = {each: get_close_matches(each, at_hand, 1, cutoff) for each in lacking}
        if all(found.values()):
            yield USUAL, [*given, *(f"{name}={at_hand[near[0]]}" for name, near in found.items())]
    if "self" in at_hand and failure.source.text_of(failure.node)[:1].isupper():
        yield USUAL, ["self", *given]
    yield POSSIBLE, [*given, *(f"{each}=None" for each in lacking)]


def _fewer(failure: Failure, given: list[str], takes: list[str]) -> Iterator[tuple[int, list[str]]]:
    said = failure.fault.said
    surplus = (said.given or len(given)) - (1 if said.expected is None else said.expected)
    if _OWNERS & {*given[:1]}:
        yield SHOWN, given[1:]
    if len(given) - surplus == 1 and not takes:  # as in `items.append(a, b)`
        yield POSSIBLE, [f"({', '.join(given)})"]
    if 0 < surplus <= len(given):
        known = [each for each in given if each.rpartition(".")[2] in takes]
        if len(known) == len(given) - surplus:
            yield USUAL, known
        yield USUAL, given[:-surplus]
        yield POSSIBLE, given[surplus:]


def _at_hand(failure: Failure) -> dict[str, str]:
    """The variables and the attributes of `self` that the call could pass, by their bare names."""
    source, call = failure.source, failure.node
    owner = source.enclosing_class(call)
    inside = (n for n in ast.walk(owner) if isinstance(n, ast.Attribute)) if owner else ()
    found = {n.attr.lstrip("_"): f"self.{n.attr}" for n in inside if last_name(n.value) == "self"}
    return found | {name: name for name in source.bound[source.function(call) or source.tree]}


def _make_static(function: Function, editor: Editor) -> None:
    editor.insert_before(function, ["@staticmethod"])
