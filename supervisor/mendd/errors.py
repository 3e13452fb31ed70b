"""Failures that a person can act on. They are shown as a message, never as a traceback."""


class MenddError(Exception):
    """The work failed. The message names the thing, the place and the remedy."""

    exit_status = 1


class BadInput(MenddError):
    """Bad usage, configuration or input file."""

    exit_status = 2


class NoDaemon(MenddError):
    exit_status = 3
