"""Sharing memory between hosts through a Hindsight bank. docs/fleet.md describes the records."""

from mendd.store.bank.outbox import share
from mendd.store.bank.sync import Bank, flush_now

__all__ = ["Bank", "flush_now", "share"]
