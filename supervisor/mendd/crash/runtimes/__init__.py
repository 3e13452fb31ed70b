"""One reader for each runtime.

A reader's `read(lines)` gives the reports in a log, in the order printed. It is only called on
logs that contain one of its `HINTS`.
"""
