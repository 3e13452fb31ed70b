"""What every other package needs: text, redaction, Linux calls, tasks and workers."""
