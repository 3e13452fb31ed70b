"""The `mendd` command."""
