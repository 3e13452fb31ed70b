"""`mendd.protocol.client`, under the name that release 0.1.0 documented."""

from mendd.protocol.client import call, keeper_pid

__all__ = ["call", "keeper_pid"]
