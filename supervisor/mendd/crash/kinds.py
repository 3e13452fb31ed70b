"""What "the same kind of fault" means. Two crashes are of one kind when they share a key."""

import re

from msgspec import Struct

from mendd.crash.masks import first_line, template
from mendd.crash.model import Crash


class Kind(Struct, frozen=True):
    key: str
    words: str  # finishes the sentence "Both are ..."


_MEMBER = [
    re.compile(pattern)
    for pattern in (
        r"(?:module|type object) '(?P<owner>[^']+)' has no attribute '(?P<name>[^']+)'",
        r"'(?P<owner>[^']+)' object has no attribute '(?P<name>[^']+)'",
        r"cannot import name '(?P<name>[^']+)' from '(?P<owner>[^']+)'",
    )
]
_KEYWORD = re.compile(r"(?P<owner>[\w.<>]+)\(\) got an unexpected keyword argument '(?P<name>\w+)'")


def kinds_of(crash: Crash) -> tuple[Kind, ...]:
    """The kinds that a crash belongs to, most specific first. None unless code is at fault."""
    if crash.cause != "code":
        return ()
    return tuple(Kind(f"{crash.runtime}:{key}", words) for key, words in _kinds(crash))


def _kinds(crash: Crash) -> list[tuple[str, str]]:
    message = first_line(crash.message)
    if crash.type == "ZeroDivisionError":
        return [("zero-division", "a division by zero")]
    if crash.type == "KeyError":
        return [("key", "a missing key")]
    for what, patterns in (("member", _MEMBER), ("keyword", [_KEYWORD])):
        for pattern in patterns:
            if found := pattern.match(message):
                owner, name = found["owner"], found["name"]
                if owner == "NoneType":
                    return [("none-member", "a member looked up on None")]
                return [
                    (f"{what}:{owner}:{name}", f"the missing {what} `{name}` of `{owner}`"),
                    (f"{what}-named:{name}", f"a missing {what} named `{name}`"),
                    (f"{what}-of:{owner}", f"a missing {what} of `{owner}`"),
                ]
    return [(f"error:{crash.type}:{template(message)}", f"`{crash.type}: {template(message)}`")]
