"""Telling people: apprise URLs and a command hook."""

from mendd.heal.notify.message import Message
from mendd.heal.notify.notifier import Notifier

__all__ = ["Message", "Notifier"]
