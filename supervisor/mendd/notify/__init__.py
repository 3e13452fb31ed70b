"""Telling people: apprise URLs and a command hook."""

from mendd.notify.message import Message
from mendd.notify.notices import Notices
from mendd.notify.outages import Outages

__all__ = ["Message", "Notices", "Outages"]
