"""Whether a crash is really of the precedent's kind. Checks raise Unfit, or return any doubt."""

import ast
import builtins
import re

from mendd.draft.replay.fault import Fault
from mendd.draft.replay.flow import called
from mendd.draft.replay.patch import Unfit
from mendd.draft.replay.source import Source
from mendd.draft.replay.syntax import brief, is_head, last_name

_SCALARS = {"NoneType", "str", "bytes", "number", "bool"}
_TYPE_NAME = re.compile(
    r"""'([\w.]+)' object|of type '?([\w.]+)|(?:not|and|of|:) ['"]([\w.]+)['"]"""
    r"|\b(NoneType|str|bytes|int|float|bool|list|tuple|dict|set)\b(?![-(])"
)
_IMPORTS = {"ImportError", "ModuleNotFoundError", "AttributeError", "NameError"}


def check_message(lesson: Fault, fault: Fault) -> str:
    if lesson.type != fault.type:
        raise Unfit(f"the precedent is about {lesson.type}, not {fault.type}")
    if lesson.type in ("ZeroDivisionError", "KeyError", "IndexError", *_IMPORTS):
        return ""
    if lesson.keyword and fault.keyword:
        return ""
    if lesson.sides and sorted(lesson.sides) == sorted(fault.sides):
        return ""
    if lesson.said(r"expected (\d+)") != fault.said(r"expected (\d+)"):
        raise Unfit("another number of values is expected here than in the precedent")
    ours, theirs = _words(lesson.message), _words(fault.message)
    if len(ours & theirs) < 0.4 * min(len(ours), len(theirs)):
        raise Unfit("the precedent's error says something else")
    return _check_types(lesson, fault) if lesson.type == "TypeError" else ""


def _words(message: str) -> set[str]:
    return set(re.findall(r"[a-z]{2,}", re.sub(r"'[^']*'|[\w.]+\(\)", "", message).lower()))


def _types(message: str) -> list[str]:
    said = message.partition("\n")[0]  # Notes tell where it happened, and vary by release.
    names = ("".join(found).rpartition(".")[2] for found in _TYPE_NAME.findall(said))
    return ["number" if name in ("int", "float") else name for name in names]


def _check_types(lesson: Fault, fault: Fault) -> str:
    """`str(x)` mends a number in a string, and quietly garbles bytes or None."""
    ours, theirs = _types(lesson.message), _types(fault.message)
    differing = set(ours) ^ set(theirs)
    said = f"the precedent is about {' and '.join(ours)}, and this is {' and '.join(theirs)}"
    if differing & _SCALARS or (not differing and len(ours) == len(theirs) and ours != theirs):
        raise Unfit(said)
    return "" if all(map(_is_lazy, differing)) else said


def _is_lazy(name: str) -> bool:
    return name.startswith("dict_") or _is_iterator(name)


def _is_iterator(name: str) -> bool:
    named = name.endswith(("generator", "iterator", "reader"))
    return named or hasattr(getattr(builtins, name, None), "__next__")


def is_single_use(fault: Fault) -> bool:
    """Whether the value at fault is spent by one use, as an iterator or a coroutine is."""
    return any(_is_iterator(name) or name == "coroutine" for name in _types(fault.message))


def check_owner(lesson: Fault, fault: Fault, member: str = "") -> str:
    """For a missing member. `member` is the one that the fix uses in its place."""
    ours, theirs = lesson.owner, fault.owner
    if ours == theirs or (member and member == fault.suggestion):
        return ""
    said = f"the precedent is about {ours or 'a module'}, and this is {theirs or 'a module'}"
    if not ours or not theirs or "NoneType" in (ours, theirs):
        raise Unfit(said)
    errors = all(name.endswith(("Error", "Exception")) for name in (ours, theirs))
    if errors or (_is_iterator(ours) and _is_iterator(theirs)):
        return ""
    if isinstance(plain := getattr(builtins, theirs, None), type):
        if member and hasattr(plain, member):
            return ""
        raise Unfit(said)
    family = _family(fault.source, theirs)
    if ours.lower() in theirs.lower() or family & _family(lesson.source, ours):
        return ""
    for node in fault.source.nodes:
        if isinstance(node, ast.ClassDef) and node.name == theirs:
            if member in fault.source.bound[node]:
                return ""
            if not node.bases:
                raise Unfit(said)
    # Many classes have a `close` or an `append`. Few mean different things by `has_key`.
    lacking = fault.said(r"has no attribute '(\w+)'")
    return "" if len(lacking) >= 8 or re.search("[a-z][_A-Z]", lacking) else said


def _family(source: Source, name: str) -> set[str]:
    """A class, its bases as far as the file shows them, and the modules that they come from."""
    family = {name}
    for node in reversed(source.nodes):
        if isinstance(node, ast.ClassDef) and node.name in family:
            family |= {last_name(base) for base in node.bases}
    named = (source.reference(node) for node in source.nodes if last_name(node) in family)
    return (family | {each.rpartition(".")[0] for each in named}) - {"", "builtins", "object"}


def check_use(lesson: Fault, old: ast.AST, fault: Fault, node: ast.AST) -> None:
    """A missing key is mended one way where its value is read, and another where it is updated."""
    if fault.type == "KeyError":
        ours, theirs = _use(lesson.source, old), _use(fault.source, node)
        if ours != theirs:
            raise Unfit(f"the precedent's missing entry was {ours}, and this one is {theirs}")


def _use(source: Source, node: ast.AST) -> str:
    parent = source.parent(node)
    if isinstance(parent, ast.AugAssign) and parent.target is node:
        return "added to"
    call = source.parent(parent) if isinstance(parent, ast.Attribute) else None
    stored = is_head(node, parent) and isinstance(getattr(parent, "ctx", None), ast.Store)
    if stored or (is_head(node, parent) and call and isinstance(source.parent(call), ast.Expr)):
        return "filled"
    statement = source.statement(node)
    if isinstance(statement, ast.Assign) and source.key(statement.targets[0]) == source.key(node):
        return "added to"
    return "read"


def same_callee(before: Source, old: ast.Call, source: Source, call: ast.Call) -> bool:
    if name := before.reference(old.func):
        return name in source.meanings(call.func)
    return last_name(old.func) == last_name(call.func) and not source.reference(call.func)


def check_callee(lesson: Fault, old: ast.Call, fault: Fault, call: ast.Call) -> str:
    """For a fix to the arguments of another function that fails in the same way."""
    before, source = lesson.source, fault.source
    ours, theirs = before.reference(old.func), source.reference(call.func)
    if ours and theirs and ours.partition(".")[0] == theirs.partition(".")[0]:
        return ""
    # A method is known by its name and, where the error gives that, by its class.
    was, now = (each.said(r"^(?:[\w.<>]+\.)?(\w+\.\w+)\(\)") for each in (lesson, fault))
    if same_callee(before, old, source, call) and (ours or was == now or not (was and now)):
        return ""
    same_name = last_name(old.func) == last_name(call.func)
    if same_name and not theirs and lesson.message == fault.message:
        return ""
    refuser = fault.said(r"(?:^|for )((?!__)\w+)\(\)")
    if fault.keyword and refuser and lesson.message == fault.message:
        return ""  # Both hand it to one function, as `sorted` does to `sort`.
    was, now = ours or was or brief(old.func), theirs or now or brief(call.func)
    said = f"the precedent is about {was}(), and this is {now}()".replace("builtins.", "")
    if lesson.keyword or "required" in lesson.message.partition("missing")[2]:
        if theirs or called(source, call) or isinstance(call.func, ast.Name):
            raise Unfit(said)
        return said
    plain = len(call.args) == 1 and _words(lesson.message) == _words(fault.message)
    return "" if plain else said
