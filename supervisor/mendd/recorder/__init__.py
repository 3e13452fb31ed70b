"""The recorder: what a Python service saves of an error, and how that reaches the daemon."""
