"""Memory's nightly upkeep. The daemon runs it in a worker; see docs/memory.md."""
