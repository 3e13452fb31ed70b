"""What an end shows of a draft, and what may go into a regression test."""

import pytest

from mendd.rehearsal.calls import Case, End
from mendd.rehearsal.regression import regression_test
from mendd.rehearsal.verdict import error_in, judge_call, judge_command, reproduces


def raises(error, line=3, how="raises", **more):
    frame = f'  File "/srv/app.py", line {line}, in total\n    order[key]\n'
    return End(how=how, output=f"Traceback (most recent call last):\n{frame}{error}\n", **more)


BEFORE = raises("KeyError: 'amount'")
CRASH = error_in(BEFORE, "/srv")


@pytest.mark.parametrize(
    ("crash", "end", "same"),
    [
        (BEFORE, raises("KeyError: 'amount'", line=4), False),
        (BEFORE, raises("KeyError: 'id'"), False),
        (raises("KeyError: <A at 0x7f01020304>"), raises("KeyError: <A at 0x7f0a0b0c0d>"), True),
        (raises("KeyError: 'a __REDACTED__'"), raises("KeyError: 'a hunter2'"), True),
    ],
)
def test_failing_in_the_same_way(crash, end, same):
    assert reproduces(error_in(crash, "/srv"), end, "/srv") is same


@pytest.mark.parametrize(
    ("after", "has_inner", "callers_changed", "verdict"),
    [
        (End(how="returns"), False, False, "fixes"),
        (End(how="returns", contacts=1), False, False, "not-run"),  # It may have hidden a refusal.
        (End(how="exits", status=3), False, False, "fails"),
        (BEFORE, False, False, "fails"),
        (BEFORE, False, True, "not-run"),
        (raises("ConnectionRefusedError: [Errno 111] Refused"), False, False, "not-run"),
        (raises("ModuleNotFoundError: No module named 'x'"), False, False, "fails"),
        (End(how="running"), True, False, "fails"),
        (End(how="running", waiting=True), False, False, "fails"),
        (End(how="running", waiting=True, digest=1), True, False, "fails"),
        (End(how="running", waiting=True), True, False, "not-run"),
        (End(how="running", waiting=True, loops=True), False, False, "not-run"),
    ],
)
def test_a_call(after, has_inner, callers_changed, verdict):
    facts = {"has_inner": has_inner, "callers_changed": callers_changed}
    assert judge_call(CRASH, BEFORE, after, "/srv", **facts)[0] == verdict


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (raises("KeyError: 'amount'", how="exits"), "fixes"),  # It logs the error and goes on.
        (raises("TypeError: no", how="exits", status=1), "fails"),
        (raises("OSError: [Errno 101] Network is unreachable", how="exits", status=1), "not-run"),
        (End(how="running"), "not-run"),
        (End(how="running", output="charged 0\n"), "fixes"),
    ],
)
def test_a_command(after, verdict):
    before = raises("KeyError: 'amount'", how="exits", status=1)
    assert judge_command(CRASH, before, after, "/srv")[0] == verdict


@pytest.mark.parametrize(
    "case",
    [
        Case("app", "total", "([print(1)], {})"),
        Case("app; import os", "total", "([], {})"),
        Case("app", "total", "([], {'a=print(1), b': 1})"),
        Case("app", "total", "([], 3)"),
        Case("app", "total", "(['known-secret'], {})"),
        Case("app", "total", "(['hunter2hunter2'], {})", ("password",)),
    ],
)
def test_no_code_and_no_secret_goes_into_a_test(case):
    def written(case):
        return regression_test(End(how="returns", literal="1", case=case), "E", ["known-secret"])

    assert written(Case("app", "total", "([1], {})"))
    assert written(case) is None
