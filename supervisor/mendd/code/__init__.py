"""Source code: decoding, parsing, searching, comparing and editing it. Nothing here runs it.

The daemon imports `diffs` and `encoding`, so those two stay light and parse nothing.
"""
