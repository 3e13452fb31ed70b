"""The decisions, on every screen that shows an incident."""

import time
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from mendd.protocol.client import user_name
from mendd_tui.draw import story
from mendd_tui.editing import edit
from mendd_tui.link import Json
from mendd_tui.screens.prompt import Prompt
from mendd_tui.screens.view import View
from mendd_tui.widgets.page import Page

_KEYS = {"a": "approve", "x": "reject", "c": "confirm", "z": "undo"}
_KEYS |= {"e": "edit", "m": "ask-model", "D": "dismiss"}
_QUESTIONS = {
    "reject": ("Reject the fix for {}?", "It will not be offered again for this code."),
    "undo": ("Undo the fix for {}?", "Its lesson is withdrawn, and mendd's own edit taken out."),
    "dismiss": ("Dismiss {}?", "Repeats in the same code will be counted, and nothing more."),
    "ask-model": ("Ask the model about {}?", "It drafts once. You see the draft before any edit."),
}
_READING = 1.0  # seconds for which a diff that took another's place cannot be approved
_SMALL = 14  # rows of a page that has room only for the brief


class Deciding(View):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"decide('{action}')", action.replace("-", " "), id=action)
        for key, action in _KEYS.items()
    ]

    def __init__(self) -> None:
        super().__init__()
        self.page = Page()
        self.incident: Json | None = None  # as it is on the page
        self._actions: list[str] = []
        self._last_fix: tuple[int, int] | None = None
        self._swapped_at = 0.0

    def present(self, id: int | None, *, whole: bool = False) -> None:
        """Put an incident on the page, and offer the keys that apply to it."""
        self.incident = incident = self.mendd.mirror.story(id) if id else None
        if (actions := (incident or {}).get("actions", [])) != self._actions:
            self._actions = actions
            self.refresh_bindings()
        if not incident:
            self.page.set_label(Content())
            self.page.show(None, [])
            return
        now, fix = self.mendd.now(), _fix(incident)
        if fix and fix != self._last_fix:
            self._swapped_at = time.monotonic() if self._last_fix else 0
            self._last_fix = fix
        if whole or self.page.size.height >= _SMALL:
            lines = story.story(incident, now, fix_first=not whole)
        else:
            lines = story.brief(incident, now, self.page.room, self.page.size.height)
        self.page.set_label(story.title(incident, now))
        self.page.show((id, fix), lines)

    def on_table_moved(self) -> None:
        self._last_fix = None  # What a person turns to is no surprise to them.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "decide":
            return parameters[0] in self._actions
        return super().check_action(action, parameters)

    def bring_the_change_into_view(self) -> None:
        if self.incident:
            self.mendd.open_story(self.incident["id"], at_the_change=True)

    def action_decide(self, action: str) -> None:
        self.sync()
        if not (incident := self.incident) or action not in self._actions:
            return
        if action == "edit":
            edit(self.mendd, incident)
        elif action in _QUESTIONS:
            self._ask_first(action, incident)
        elif time.monotonic() - self._swapped_at < _READING:
            self.mendd.say("Another fix has just appeared. Read it first.", "warning")
        elif not self.page.shows_the_change():
            self.bring_the_change_into_view()
        elif action == "confirm":
            self._send("confirm", incident)
        elif fix := _fix(incident):
            self._send("approve", incident, attempt=fix[1])

    def _ask_first(self, action: str, incident: Json) -> None:
        def answered(text: str | None) -> None:
            if text is None:
                return
            if _fix(self.mendd.mirror.incidents.get(incident["id"], incident)) != _fix(incident):
                self.mendd.say("The incident changed meanwhile. Nothing was done.", "warning")
            elif action == "ask-model":
                self._send(action, incident, hint=text)
            else:
                self._send(action, incident, why=text)

        question, consequence = _QUESTIONS[action]
        question = question.format(f"#{incident['id']} {incident['service']}")
        asks_for = "A hint" if action == "ask-model" else "Why"
        self.app.push_screen(Prompt(question, consequence, f"{asks_for} (optional)"), answered)

    def _send(self, op: str, incident: Json, **arguments: Any) -> None:
        self.mendd.request(op, id=incident["id"], by=user_name(), **arguments)


def _fix(incident: Json) -> tuple[int, int] | None:
    attempt = story.current_attempt(incident)
    return (incident["id"], attempt["number"]) if attempt else None
