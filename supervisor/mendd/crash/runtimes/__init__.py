"""One reader for each runtime: `read(lines)` gives the reports in a log, in the order printed."""
