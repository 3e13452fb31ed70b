"""From a crash to a kept fix, or to a person. Start at `flow`."""
