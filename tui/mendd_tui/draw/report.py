"""The weekly report, and its trend."""

from textual.content import Content

from mendd.protocol.display import duration
from mendd_tui.draw.charts import bar
from mendd_tui.draw.lines import BAD, BLANK, GOOD, MUTED, WARN, Line, said
from mendd_tui.link import Json

EVERYTHING = "all services"  # No service has a space in its name.
_SUMS = ("crashes", "repeats", "mended", "rolled_back", "escalated", "model_cost")
_HEADER = "WEEK CRASHES REPEATS MENDED ROLLED BACK ESCALATED RECOVERY    COST  "


def rows(report: Json) -> list[Json]:
    """Each service, the most troubled first, after one row for them all."""
    services = sorted(report["services"], key=lambda each: -total(each["weeks"])["crashes"])
    by_week = zip(*(each["weeks"] for each in services), strict=True)
    weeks = [total(list(same)) | {"week": same[0]["week"]} for same in by_week]
    return [{"name": EVERYTHING, "weeks": weeks}, *services] if services else []


def total(weeks: list[Json]) -> Json:
    """Times to recovery do not add up, so the longest stands for them."""
    times = [week["recovery_seconds"] for week in weeks if week["recovery_seconds"] is not None]
    sums = {name: sum(week[name] for week in weeks) for name in _SUMS}
    return sums | {"recovery_seconds": max(times, default=None)}


def trend(weeks: list[Json]) -> Content:
    """The crashes of the later half of the weeks, against the earlier half."""
    half = len(weeks) // 2
    before, after = (total(part)["crashes"] for part in (weeks[:half], weeks[len(weeks) - half :]))
    if after == before:
        return Content.styled("steady", MUTED)
    return Content.styled("↑ rising", BAD) if after > before else Content.styled("↓ falling", GOOD)


def cost(dollars: float) -> str:
    return "-" if not dollars else "<$0.01" if dollars < 0.005 else f"${dollars:.2f}"


def page(row: Json, width: int) -> list[Line]:
    top, room = max(week["crashes"] for week in row["weeks"]), width - len(_HEADER) - 1
    lines = [Line(Content.styled(_HEADER, MUTED))]
    for week in reversed(row["weeks"]):
        firsts = max(week["crashes"] - week["repeats"], 0)
        drawn = bar([(firsts, "█", BAD), (week["repeats"], "▒", WARN)], top, max(room - 1, 1))
        lines.append(Line(Content.assemble(*_figures(week), "  ", drawn), verbatim=True))
    legend = [("█", BAD), (" first crashes  ", MUTED), ("▒", WARN), (" repeats", MUTED)]
    if row["name"] == EVERYTHING:
        legend.append(("  · recovery is the slowest service's", MUTED))
    return [*lines, BLANK, Line(Content.assemble(*legend))]


def _figures(week: Json) -> list[Content]:
    seconds = week["recovery_seconds"]
    cells = [
        (week["crashes"] or "-", 8, ""),
        (week["repeats"] or "-", 8, ""),
        (week["mended"] or "-", 7, GOOD),
        (week["rolled_back"] or "-", 12, BAD),
        (week["escalated"] or "-", 10, WARN),
        ("-" if seconds is None else duration(seconds), 9, ""),
        (cost(week["model_cost"]), 8, ""),
    ]
    figures = [Content.styled(f"{v:>{room}}", MUTED if v == "-" else ink) for v, room, ink in cells]
    return [said(week["week"].partition("-")[2]).pad_right(1), *figures]
