"""A precedent, with its record and its diff."""

from textual.content import Content

from mendd_tui.draw import code
from mendd_tui.draw.lines import BAD, BLANK, GOOD, MUTED, Line, date, field, said
from mendd_tui.link import Json


def record(found: Json) -> Content:
    if found["retracted"]:
        return Content.styled("retracted", BAD)
    wins, losses = found["wins"], found["losses"]
    return Content.assemble(
        (f"won {wins}", GOOD if wins else MUTED),
        (", ", MUTED),
        (f"lost {losses}", BAD if losses else MUTED),
    )


def page(found: Json) -> list[Line]:
    where = " / ".join(filter(None, (found["host"], found["project"], found["service"])))
    facts = {
        "title": found["title"] if found["title"] != found["headline"] else "",
        "kind": f"{found['kind']} ({found['origin']}), by {found['author']}",
        "evidence": found["evidence"],
        "scope": found["scope"],
        "from": where,
        "added": date(found["created_at"]) if found["created_at"] else "",
        "retracted": found["retracted"] and "by {by}: {why}".format_map(found["retracted"]),
    }
    return [
        Line(said(found["headline"], "bold")),
        *code.diff(found["diff"]),
        BLANK,
        field("record", record(found)),
        *(field(name, value) for name, value in facts.items() if value),
    ]
