import calendar
import contextlib

import pytest
from markdown_it import MarkdownIt

from mendd.learn.report.figures import Week, report
from mendd.store.database import Store
from mendd.store.journal import DAY, Journal
from support.lessons import CLOCK, crash_of
from support.past import past_call, past_incident

MONDAY = calendar.timegm((2027, 1, 4, 0, 0, 0))  # of 2027-W01
WAITING = {"state": "needs-human", "resolution": "", "ended_at": None, "proven": None}


@pytest.fixture
def journal(project):
    project.configure()
    project.home.make_state()
    with contextlib.closing(Store(project.home.database)) as store:
        yield Journal(store)


def test_each_figure_falls_in_its_own_week(journal):
    first = past_incident(journal, "rolled-back", "kept", at=MONDAY - 3600, count=3)
    past_call(journal.store, first, 0.02)
    past_incident(journal, "rejected", at=MONDAY, count=2, escalated_at=MONDAY + 5, **WAITING)
    past_incident(journal, "kept", at=MONDAY - 100 * DAY, service="old")

    found = report(journal.store, 3, now=MONDAY + 6 * DAY)
    assert found.weeks == ["2026-W52", "2026-W53", "2027-W01"]
    quiet = dict.fromkeys(Week.__struct_fields__[1:], 0) | {"recovery_seconds": None}
    mended = {"crashes": 3, "repeats": 2, "mended": 1, "rolled_back": 1, "recovery_seconds": 30}
    api, old = found.services
    assert api.weeks == [
        Week(week="2026-W52", **quiet),
        Week(week="2026-W53", **quiet | mended | {"model_cost": 0.02}),
        Week(week="2027-W01", **quiet | {"crashes": 2, "repeats": 2, "escalated": 1}),
    ]
    assert old.weeks == [Week(week=week, **quiet) for week in found.weeks]


def test_an_incident_that_recovered_twice_is_not_one_long_outage(journal):
    recovered = {"state": "closed", "resolution": "recovered", "ended_at": MONDAY + 60}
    again = past_incident(journal, at=MONDAY - 20 * DAY, **recovered)
    journal.store.run("INSERT INTO crash_days VALUES (?, ?, 1)", again.id, MONDAY // DAY)
    past_incident(journal, at=MONDAY, **recovered)
    assert report(journal.store, 1, now=MONDAY).services[0].weeks[0].recovery_seconds == 60


def test_the_trend_is_drawn(project, journal):
    assert "No service" in project.mendd("report").stdout
    past_incident(journal, "kept", days=14, count=40)
    past_incident(journal, "kept", days=0, count=1)
    assert "api  █·▁" in project.mendd("report", "--weeks", 3).stdout


def test_a_page_for_each_kind_of_fault_in_which_text_stays_text(project, journal):
    markup = "<img src=x> [a](b) `` **c** \x1b[31m"
    past_incident(journal, "rolled-back", "kept", after=f"x = '''\n```\n# {markup}\n'''\n")
    past_incident(journal, "kept", before="share = a / b\n", service="web")
    past_incident(journal, crash=crash_of(CLOCK), **WAITING)
    past_incident(journal, crash=crash_of(f"ValueError: ../{markup}"), **WAITING)
    project.write("rules/guard.toml", 'what = "Guard it"\nregex = "/ n"\nincidents = [1]\n')
    project.mendd("report", "--markdown", "faults")

    pages = {path: path.read_text() for path in (project.root / "faults").iterdir()}
    assert len(pages) == 3
    (division,) = (path for path in pages if "zero-division" in path.name)
    for part in ("Services: 2", "rolled-back", "+try_1", "+mean = total", "`guard`: `Guard it`"):
        assert part in pages[division]
    for text in pages.values():
        html = MarkdownIt().render(text)
        assert html.count("<h2>") == 4
        assert not any(part in html for part in ("<img", "<a ", "<strong", "\x1b"))

    project.mendd("report", "--markdown", "faults")
    division.write_text("my own notes")
    assert division.name in project.mendd("report", "--markdown", "faults", status=1).stderr
    assert division.read_text() == "my own notes"
