"""A pane of lines to read."""

from collections.abc import Iterator

from textual import events
from textual.content import Content

from mendd_tui.draw.lines import BLANK, Line
from mendd_tui.widgets.pane import Open, Pane


class TextPane(Pane):
    def __init__(self, *, id: str, label: str = "", empty: str = "") -> None:
        super().__init__(id=id, label=label, empty=empty)
        self._rows: list[Line] = []

    def row(self, y: int) -> Line:
        if not self._rows:
            return self.placeholder(y)
        y += self.scroll_offset.y
        return self._rows[y] if y < len(self._rows) else BLANK

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if incident := self.row(at.y).incident:
            self.post_message(Open(incident))


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """A line as rows that fit."""
    room = max(width - line.gutter.cell_length, 8)
    if line.text.cell_length <= room:
        yield line
        return
    indent = Content(" " * line.gutter.cell_length)
    for number, part in enumerate(line.text.fold(room) if line.verbatim else line.text.wrap(room)):
        yield line._replace(text=part, gutter=indent if number else line.gutter)
