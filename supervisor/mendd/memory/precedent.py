"""`Precedent`, under the name that it had in release 0.1.0."""

from mendd.store.precedent import Precedent

__all__ = ["Precedent"]
