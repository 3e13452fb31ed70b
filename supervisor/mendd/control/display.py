"""`plain`, under the name that release 0.1.0 documented."""

from mendd.base.text import plain

__all__ = ["plain"]
