"""What `mendd.heal.replay` takes and gives, under the names that release 0.1.0 had for them."""

from mendd.draft.types import Declined, Draft, Site

__all__ = ["Declined", "Draft", "Site"]
