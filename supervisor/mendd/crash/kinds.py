"""What "the same kind of fault" means. Two crashes are of one kind when they share a key.

Keys are stored, so that precedents can be looked up by them: a change to one orphans those
that were indexed under the old spelling.
"""

import builtins
import posixpath
import re

from msgspec import Struct

from mendd.crash.masks import (
    first_line,
    message_template,
    source_template,
    template,
    without_literals,
)
from mendd.crash.model import Crash
from mendd.crash.removed import removed_module


class Kind(Struct, frozen=True):
    key: str
    words: str  # finishes the sentence "Both are ..."


def _patterns(*patterns: str) -> list[re.Pattern[str]]:
    owner, name = r"(?P<owner>[^'\s()]++)", r"(?P<name>[^'\s*]++)"
    return [re.compile(each.replace("OWNER", owner).replace("NAME", name)) for each in patterns]


_ON_NOTHING = _patterns(
    r"'NoneType' object has no attribute 'NAME'",
    r"Cannot read properties of (?:undefined|null) \(reading 'NAME'",
    r"Cannot read property 'NAME' of (?:undefined|null)",
    r"Cannot destructure property 'NAME' of .* as it is (?:undefined|null)",
)
_CIRCULAR = _patterns(
    r"partially initialized module 'OWNER'",
    r"cannot import name '[^']++' from partially initialized module 'OWNER'",
)
_MEMBER = _patterns(
    r"(?:module|type object) 'OWNER' has no attribute 'NAME'",
    r"'OWNER' object has no attribute 'NAME'",
    r"cannot import name 'NAME'(?: from 'OWNER')?",
    r"The requested module '(?:node:)?OWNER' does not provide an export named 'NAME'",
    r"(?:(?P<owner>.+)\.)?(?P<name>[\w$#]++) is not a (?:function|constructor)",
)
_KEYWORD = _patterns(
    r"OWNER\(\) got an unexpected keyword argument 'NAME'",
    r"'NAME' is an invalid keyword argument for (?:OWNER\(\))?",
    r"As of [\d.]++ ?, the \*NAME\* parameter was removed from OWNER\(\)",
    r"OWNER\(\) takes no keyword arguments",
)
_MEMBER_ERRORS = ("AttributeError", "ImportError", "TypeError", "SyntaxError")
# These stand for many different things, so sharing one says nothing.
_NO_OWNER = re.compile(r"__\w+__$|<|this$|super$|object$|.*[()\[\]]")
_ZERO_DIVISION = re.compile(
    r"(?i)(?:/|(?:runtime error: integer |attempt to |illegal )?(?:divide|division)) by zero$"
)
_LAZY = r"(?:o?dict_(?:keys|values|items)|map|filter|zip)"  # all were lists in Python 2
# Other releases of Python, from 3.8 to 3.15, and other types word the same fault in other ways.
_REWORDINGS = [
    (re.compile(pattern), wording)
    for pattern, wording in (
        (r"(too many values to unpack \(expected \d+), got \d+\)", r"\1)"),
        (r"expected a (?:\w+ input|number (?:in range|between)).*", "math domain error"),
        (
            r"m(?:in|ax)\(\) (?:arg is an empty sequence|iterable argument is empty)",
            "min() or max() of nothing",
        ),
        (r"(string indices must be integers), not .*", r"\1"),
        (r"cannot use '.*' as a .* \((unhashable type: .*)\)", r"\1"),
        (r"(argument of type .* is not) a container or (iterable)", r"\1 \2"),
        (r".* is not in list", "list.index(x): x not in list"),
        (r"(maximum recursion depth exceeded).*", r"\1"),
        (r"(\w+\(\) argument must be a string.* or a) real (number.*)", r"\1 \2"),
        (r"day \d+ must be in range .*", "day is out of range for month"),
        (r"(\w+ must be in \d+\.\.\d+), not .*", r"\1"),
        (
            r"property '.*' of '.*' object has no setter|can't set attribute.*",
            "can't set attribute",
        ),
        (r"cannot access (local|free) variable ('\w+') where.*", r"\1 variable \2 has no value"),
        (r"(local|free) variable ('\w+') referenced before.*", r"\1 variable \2 has no value"),
        (r"[\w.<>]+\.((?!__)\w+\(\) (?:missing|takes|got) .*)", r"\1"),
        (r"[\w.<>]+\.(__\w+\(\) (?:missing|got) .*)", r"\1"),
        (r"(?:EOL while scanning|unterminated) string literal.*", "unterminated string literal"),
        (r"(.* does not support the context manager protocol) \(.*", r"\1"),
        (r"(expected an indented block).*", r"\1"),
        (rf"'{_LAZY}' object is not subscriptable", "an index into a view or an iterator"),
        (rf"object of type '{_LAZY}' has no len\(\)", "len() of an iterator"),
        (r"(?:list|tuple|string|range object|deque|array) (index out of range)", r"\1"),
    )
]
# Where in some text the fault is, and hints. A message has these or not, by its input or release.
_TAIL = re.compile(
    r"(?: at position _)?(?: \((?:line _(?:, column _)?|detected at line _|_, line _)\))?$"
    r"|(?: on line _|[.;] (?:Perhaps|Maybe|perhaps|maybe) you .*)$"
)
_OPERANDS = _patterns(
    r"unsupported operand type\(s\) for (?P<op>[-+*/%]++)=?: '(?P<a>\w++)' and '(?P<b>\w++)'",
    r'can only concatenate (?P<a>\w++) \(not "(?P<b>\w++)"\)',
    r"can't concat (?P<b>\w++) to (?P<a>\w++)",
    r"'(?P<op>[<>])=?' not supported between instances of '(?P<a>\w++)' and '(?P<b>\w++)'",
)
_PLAIN_TYPES = {"str": "text", "bytes": "bytes", "NoneType": "None"}
_PLAIN_TYPES |= {"int": "a number", "float": "a number"}
_RESERVED = re.compile(
    r"(?:\.|\b(?:def|class|import|from|as) )(async|await)\b"
    r"|\b(async(?![ \t]++(?:def|for|with)\b)|await(?=[ \t]*+(?:[=,.:)\]]|$)))\b"
)
_OLD_SYNTAX = {
    "`<>` for `!=`": re.compile(r"<>"),
    "backticks for `repr`": re.compile(r"`"),
    "a `raise` with a comma": re.compile(r"\braise[ \t]++[\w.]++[ \t]*+,"),
}
_RENAMED_TYPES = {"PatternError": "error"}  # re.error, until 3.13
_SAYS_NOTHING = re.compile(
    r"[\W_]*$|(?i:invalid syntax$|syntax error|(?:invalid or )?unexpected (?:token|identifier))"
    r"|explicit panic$|Died$|Segmentation fault$|Aborted$|This error originated either"
    r"|Expected values to be|The expression evaluated to|assertion .*failed$"
)


def kinds_of(crash: Crash) -> tuple[Kind, ...]:
    """The kinds that a crash belongs to, most specific first. None unless code is at fault."""
    if crash.cause != "code":
        return ()
    message = first_line(crash.message)
    kinds = _well_known(crash, message) or _missing(crash, message)
    if not kinds:
        wider = _mixed(crash, message) + _unbound(crash) + _misspelt(crash)
        kinds = _by_message(crash, message) + wider
    return tuple(Kind(f"{crash.runtime}:{kind.key}", kind.words) for kind in kinds)


def _well_known(crash: Crash, message: str) -> list[Kind]:
    if crash.type == "ZeroDivisionError" or _ZERO_DIVISION.match(message):
        return [Kind("zero-division", "a division by zero")]
    if crash.type == "KeyError":
        return [Kind("key", "a missing key")]
    if crash.type in ("StopIteration", "StopAsyncIteration"):
        return [Kind("exhausted", "a read past the end of an iterator")]
    if name := removed_module(crash.type, crash.message, crash.frames):
        return [Kind(f"removed-module:{name}", f"an import of `{name}`, which Python has removed")]
    return []


def _missing(crash: Crash, message: str) -> list[Kind]:
    if crash.type not in _MEMBER_ERRORS:
        return []
    if found := _match(_ON_NOTHING, message):
        nothing = "None" if crash.runtime == "python" else "undefined or null"
        return [
            Kind(f"none-member:{found['name']}", f"a lookup of `{found['name']}` on {nothing}"),
            Kind("none-member", f"a lookup of a member on {nothing}"),
        ]
    if found := _match(_CIRCULAR, message):
        return [Kind(f"circular:{found['owner']}", f"a circular import of `{found['owner']}`")]
    if found := _match(_MEMBER, message):
        return _by_owner_or_name("member", found.get("owner", ""), found["name"])
    if found := _match(_KEYWORD, message):
        owner = found.get("owner", "").rpartition("<locals>.")[2]
        owner = owner.removesuffix(".__init__").removesuffix(".__new__")
        return _by_owner_or_name("keyword", owner, found.get("name", ""))
    return []


def _match(patterns: list[re.Pattern[str]], message: str) -> dict[str, str] | None:
    found = next(filter(None, (pattern.match(message) for pattern in patterns)), None)
    return found.groupdict("") if found else None


def _by_owner_or_name(what: str, owner: str, name: str) -> list[Kind]:
    owner = "" if _NO_OWNER.match(owner) else owner
    kinds = []
    if owner and name:
        kinds.append(Kind(f"{what}:{owner}:{name}", f"the missing {what} `{name}` of `{owner}`"))
    if name:
        kinds.append(Kind(f"{what}-named:{name}", f"a missing {what} named `{name}`"))
    if owner:
        kinds.append(Kind(f"{what}-of:{owner}", f"a missing {what} of `{owner}`"))
    return kinds


def _mixed(crash: Crash, message: str) -> list[Kind]:
    """Python words two types in one operation by which of them comes first."""
    found = _match(_OPERANDS, message) if crash.type == "TypeError" else None
    if not found or not {found["a"], found["b"]} <= _PLAIN_TYPES.keys():
        return []
    pair = " and ".join(sorted((_PLAIN_TYPES[found["a"]], _PLAIN_TYPES[found["b"]]), reverse=True))
    operator = found.get("op", "+").replace(">", "<")
    return [Kind(f"mixed:{pair}:{operator}", f"{pair} on the two sides of `{operator}`")]


def _unbound(crash: Crash) -> list[Kind]:
    is_unbound = crash.type == "UnboundLocalError"
    return [Kind("unbound", "a local variable read before it is set")] if is_unbound else []


def _misspelt(crash: Crash) -> list[Kind]:
    """What "invalid syntax" is about, where the line itself shows it."""
    frame = crash.culprit
    if crash.runtime != "python" or crash.type != "SyntaxError" or not frame or not frame.source:
        return []
    if word := _reserved_name(frame.source):
        return [Kind(f"reserved:{word}", f"the reserved word `{word}` used as a name")]
    code = without_literals(frame.source)
    return [Kind(f"syntax:{what}", what) for what, sign in _OLD_SYNTAX.items() if sign.search(code)]


def _reserved_name(line: str) -> str:
    """`async` or `await`, which were once free, if a line of Python uses one as a name."""
    found = _RESERVED.search(without_literals(line))
    return found[1] or found[2] if found else ""


def _by_message(crash: Crash, message: str) -> list[Kind]:
    name = _RENAMED_TYPES.get(crash.type or "", crash.type or "")
    matches = ((pattern.fullmatch(message), wording) for pattern, wording in _REWORDINGS)
    reworded = next((found.expand(wording) for found, wording in matches if found), None)
    said = _TAIL.sub("", template(reworded) if reworded else message_template(crash))
    if name == "SyntaxError" and not reworded:  # which mark is missing is the whole of the fault
        said = said if re.search(r"['\"]\w", message) else re.sub(r"\d+", "_", message)
    shown = ": ".join(filter(None, [name, said]))
    # A class that the program defined for one purpose says what happened without a message.
    own_class = crash.runtime == "python" and bool(name) and not hasattr(builtins, name)
    if not _SAYS_NOTHING.match(said) or (own_class and not said):
        return [Kind(f"error:{name}:{said}", f"`{shown}`")]
    # The type alone is too little to go on, so the failing line must be the same as well.
    frame = crash.culprit
    if frame is None:
        return []
    name_of_file = posixpath.basename(frame.file)  # a taught log may give it another folder
    place = source_template(frame.source) or f"{name_of_file}:{frame.function or frame.line}"
    return [Kind(f"error-at:{name}:{said}:{place}", f"`{shown}` from the same line of code")]
