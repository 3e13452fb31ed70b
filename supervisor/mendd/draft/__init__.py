"""Drafting a fix by replay or with a model, and judging the draft before it touches a file."""
