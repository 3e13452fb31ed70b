"""A pane of lines to read."""

from collections.abc import Iterator

from textual import events
from textual.content import Content
from textual.strip import Strip

from mendd_tui.draw.lines import BLANK, Line
from mendd_tui.widgets.pane import Open, Pane


class TextPane(Pane):
    def __init__(self, *, id: str, label: str = "", empty: str = "") -> None:
        super().__init__(id=id, label=label, empty=empty)
        self._rows: list[Line] = []

    def render_line(self, y: int) -> Strip:
        if not self._rows:
            return self.placeholder(y)
        row = self._row_at(y)
        return self.draw(row.gutter + row.text, row.background)

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if incident := self._row_at(at.y).incident:
            self.post_message(Open(incident))

    def _row_at(self, y: int) -> Line:
        y += self.scroll_offset.y
        return self._rows[y] if y < len(self._rows) else BLANK


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """A line as rows that fit."""
    room = max(width - line.gutter.cell_length, 8)
    if line.text.cell_length <= room:
        yield line
        return
    indent = Content(" " * line.gutter.cell_length)
    for number, part in enumerate(line.text.fold(room) if line.verbatim else line.text.wrap(room)):
        yield line._replace(text=part, gutter=indent if number else line.gutter)
