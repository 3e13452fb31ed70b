"""What mendd remembers."""

from textual.app import ComposeResult
from textual.containers import Container

from mendd_tui.draw import precedent
from mendd_tui.draw.lines import MUTED, said
from mendd_tui.link import Json
from mendd_tui.screens.asking import Asking
from mendd_tui.widgets.page import Page
from mendd_tui.widgets.table import Column, Table

_MOST = 200
_EMPTY = "Memory is empty. Fix a crash and mendd learns from it, or run `mendd precedents seed`."


class Precedents(Table):
    def matches(self, row: Json) -> bool:
        return True  # The daemon has searched all of memory.

    def columns(self) -> list[Column]:
        return [
            Column("ID", 8, lambda row: said(row["id"][:8], MUTED)),
            Column("CRASH", 0, lambda row: row["title"] or row["headline"]),
            Column("ORIGIN", 6, lambda row: row["origin"]),
            Column("RECORD", 15, precedent.record, right=True),
        ]


class PrecedentsScreen(Asking):
    place = "precedents"

    def panes(self) -> ComposeResult:
        self.table, self.page = Precedents(id="precedents", empty="Loading…"), Page()
        yield Container(self.table, self.page, classes="browser")

    async def fetch(self) -> list[Json]:
        return list(await self.mendd.link.ask("precedents", search=self.table.wanted, limit=_MOST))

    def fill(self) -> None:
        self.ask_if_changed(self.table.wanted, _EMPTY)
        found, listed = self.table.selected, len(self.table.rows)
        more = "+, / searches all" * (listed == _MOST)
        self.table.set_label(said(f"Precedents ({listed}{more})"))
        self.page.set_label(said(self.table.chosen))
        self.page.show(self.table.chosen, precedent.page(found) if found else [])
