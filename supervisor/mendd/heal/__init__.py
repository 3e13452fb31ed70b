"""From a crash to a kept fix, or to a person.

Follow one crash through `healer`, `intake`, `flow`, `write_gate` and `transitions`.
"""
