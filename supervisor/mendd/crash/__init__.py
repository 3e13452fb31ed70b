"""Reading the output of a service that died.

Known limits:

- Nothing marks the end of a Python message, so plain lines printed right after it are shown as part
  of it. Only the first line counts for fingerprints and kinds.
- A traceback printed by hand at the top of a script, shortly before an exit with status 1, cannot
  be told from a fatal one. Nor can different tracebacks that are printed into each other.
- Where a log shows no source, as in Java, two lines of one function that fail with the same message
  share a fingerprint. Go built with `-trimpath` has no culprit.
- A bare word that varies makes a new fingerprint if the message comes from a library, an `assert`,
  or a `raise` whose text starts on a later line.
"""
