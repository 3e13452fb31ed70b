"""Telling people: apprise URLs and a command hook."""

from mendd.notify.message import Message
from mendd.notify.notifier import Notifier

__all__ = ["Message", "Notifier"]
