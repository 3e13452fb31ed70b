"""Reviewing a file: what memory knows of it first, and then what a model thinks of it."""
