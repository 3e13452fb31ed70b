"""One incident, from its crash to its outcome."""

from textual.app import ComposeResult

from mendd_tui.screens.deciding import Deciding


class StoryScreen(Deciding):
    def __init__(self, id: int, *, at_the_change: bool = False) -> None:
        super().__init__()
        self._incident_id, self._at_the_change = id, at_the_change

    def panes(self) -> ComposeResult:
        yield self.page

    def fill(self) -> None:
        self.page.empty = self.mendd.mirror.refusals.get(self._incident_id, "Loading…")
        self.present(self._incident_id, whole=True)
        if self._at_the_change and self.page.size:
            self._at_the_change = False
            self.call_after_refresh(self.bring_the_change_into_view)

    def bring_the_change_into_view(self) -> None:
        self.page.turn_to_the_change()
        self.mendd.say("Read the change to its end, then press the key again.")
