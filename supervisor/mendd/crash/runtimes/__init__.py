"""One reader for each runtime.

A reader's `read(lines)` gives the reports in a log, in the order printed. It is only called on
logs that contain one of its `HINTS`.
"""

from mendd.crash.runtimes import (
    dotnet,
    go,
    java,
    native,
    node,
    perl,
    php,
    python,
    python_fatal,
    ruby,
    rust,
    shell,
)

# Of two reports that end on the same line, the later reader's counts.
READERS = (shell, perl, ruby, php, native, rust, go, java, node, dotnet, python_fatal, python)
