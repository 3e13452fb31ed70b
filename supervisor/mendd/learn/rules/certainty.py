"""Which learned rules may fail a check: those about a name that is gone.

A line that uses such a name cannot work on any input, so its text is enough to judge it by. Whether
any other line fails depends on the values that reach it, which no pattern sees. That is advice.
"""

import re

from mendd.code.patterns import dotted, parse_pattern
from mendd.code.syntax import is_distinctive
from mendd.crash.fault import Fault, fault_of
from mendd.learn.rules.rule import Example, Written


def is_certain(rule: Written) -> bool:
    """Judged by its examples, so that a file is enough, whichever release wrote it."""
    crashes = [example for example in rule.examples if example.error]
    return bool(crashes) and all(_is_gone(rule, example) for example in crashes)


def missing_member(rule: Written) -> str:
    """The member that its examples lacked, if it looks for that on objects of any class."""
    faults = (fault_of(example.raised) for example in rule.examples)
    names = {fault.name for fault in faults if _is_of_object(rule, fault)}
    return names.pop() if len(names) == 1 else ""


def _is_gone(rule: Written, example: Example) -> bool:
    fault = fault_of(example.raised)
    if not fault.is_gone:
        return False
    if rule.regex:
        return _is_javascript_library(fault.owner.partition(".")[0], example.bad)
    if fault.family == "keyword":
        callees = (getattr(parse_pattern(text), "func", None) for text in rule.pattern)
        return all(each and dotted(each) for each in callees) or is_distinctive(fault.name)
    if _is_of_object(rule, fault):
        # Another class may have a method of a plain name, such as `stop`.
        return is_distinctive(fault.name) and _renames(fault.name, example)
    return _has_full_names(rule)


def _is_of_object(rule: Written, fault: Fault) -> bool:
    if not rule.pattern or fault.family not in ("member", "retired"):
        return False
    return fault.owner_kind == "instance" or not _has_full_names(rule)


def _has_full_names(rule: Written) -> bool:
    return all(dotted(parse_pattern(text)) for text in rule.pattern)


def _renames(method: str, example: Example) -> bool:
    """Whether the fix calls another method of the same objects. If not, they may be at fault."""
    receivers = re.findall(rf"(?<!\w)(\w*+[^\w\s.]?)\s*+\.{re.escape(method)}\(", example.bad)
    calls = [re.compile(rf"(?<!\w){re.escape(each)}\s*+\.\w+\(") for each in receivers]
    kept = all(len(each.findall(example.good)) >= len(each.findall(example.bad)) for each in calls)
    return bool(calls) and kept and f".{method}(" not in example.good


def _is_javascript_library(name: str, code: str) -> bool:
    """A module, or a global such as `Buffer`. Any other variable may hold anything."""
    name = re.escape(name)
    loads = rf"\b{name}\s*=\s*require\(|\bimport (?:\* as )?{name}\b"
    return bool(re.match(r"[A-Z][a-z]|process$", name) or re.search(loads, code))
