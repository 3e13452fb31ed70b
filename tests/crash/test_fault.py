import pytest
from msgspec.structs import replace

from mendd.crash.fault import Fault, fault_of
from mendd.crash.model import Crash, Frame, Raised

PRELUDE = """
import collections, math
class Box:
    def __init__(self, size): pass
    def put(self): pass
def unset():
    print(total)
    total = 1
def ends():
    yield next(iter([]))
"""


def raised_by(code):
    with pytest.raises(Exception) as caught:
        exec(PRELUDE + code, {})
    return Crash(runtime="python", type=caught.typename, message=str(caught.value))


def meaning(error):
    return replace(fault_of(error), types=(), functions=())


def member(owner, kind, name, **more):
    return Fault(family="member", owner=owner, owner_kind=kind, name=name, **more)


def call(family, owner, **more):
    return Fault(family=family, owner=owner, owner_kind="function", **more)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("xrange", Fault(family="name", name="xrange")),
        ("unset()", Fault(family="unbound", name="total")),
        ("import urllib2", Fault(family="module", name="urllib2", imported=True)),
        ("collections.Mapping", member("collections", "module", "Mapping")),
        ("from math import half", member("math", "module", "half", imported=True)),
        ("Box.take", member("Box", "class", "take")),
        ("{}.has_key", member("dict", "instance", "has_key")),
        ("None.strip", Fault(family="none", name="strip")),
        ("None or eval('None')[0]", Fault(family="none")),
        ("Box(1, loop=2)", call("keyword", "Box", name="loop")),
        ("Box()", call("missing-argument", "Box", name="size")),
        ("Box(1).put(2)", call("argument-count", "Box.put", expected=1, given=2)),
        ("a, b = [1]", Fault(family="unpacking", expected=2, given=1)),
        ("'a' + 1", Fault(family="operands", operator="+", sides=("str", "int"))),
        ("b'a' + 'a'", Fault(family="operands", operator="+", sides=("bytes", "str"))),
        ("n = 1; n -= 'a'", Fault(family="operands", operator="-", sides=("int", "str"))),
        ("None >= 1", Fault(family="operands", operator=">", sides=("NoneType", "int"))),
        ("{}['id']", Fault(family="key", name="'id'")),
        ("[].pop()", Fault(family="index")),
        ("1 % 0", Fault(family="zero-division")),
        ("math.sqrt(-1)", Fault(family="domain")),
        ("list(ends())", Fault(family="exhausted")),
        ("raise ValueError(\"name 'x' is not defined\")", Fault()),
    ],
)
def test_what_python_really_says(code, expected):
    assert meaning(raised_by(code)) == expected


@pytest.mark.parametrize(
    ("headline", "expected"),
    [
        ("TypeError: util.puts is not a function", member("util", "", "puts")),
        ("ReferenceError: GLOBAL is not defined", Fault(family="name", name="GLOBAL")),
        (
            "TypeError: Cannot read properties of undefined (reading 'id')",
            Fault(family="none", name="id"),
        ),
        (
            "AttributeError: `np.float_` was removed in the NumPy 2.0 release.",
            Fault(family="retired", owner="np", name="float_"),
        ),
        (
            "AttributeError: 'Thread' object has no attribute 'isAlive'. Did you mean: 'is_alive'?",
            member("Thread", "instance", "isAlive", suggestion="is_alive"),
        ),
    ],
)
def test_other_wordings(headline, expected):
    kind, _, message = headline.partition(": ")
    assert meaning(Raised(type=kind, message=message)) == expected


@pytest.mark.parametrize(
    ("runtime", "line", "gone"),
    [
        ("python", "run(async=True)", True),
        ("python", "if a <> b:", True),
        ("python", "if a == '<>'", False),
        ("node", "let a = `b", False),
    ],
)
def test_a_syntax_error_is_gone_syntax_only_if_its_line_shows_that(runtime, line, gone):
    frames = (Frame(file="app", source=line, own=True),)
    fault = fault_of(Crash(runtime=runtime, type="SyntaxError", frames=frames))
    assert (fault.family, fault.is_gone) == ("syntax", gone)


def test_the_types_and_functions_that_a_message_names():
    fault = fault_of(raised_by("len(map(str, []))"))
    assert (fault.types, fault.functions) == (("map",), ("len",))
