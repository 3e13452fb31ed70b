"""Runs inside a service, on whatever Python that uses, so it is written in syntax that all know.

Before 3.12 it does nothing. Lines could be watched there only by a trace function, which writes
stale values back into variables that threads share.
"""

import os
import sys

if __name__ == "sitecustomize":
    if hasattr(sys, "monitoring") and "MENDD_WITNESS" in os.environ:
        __import__("mendd_witness").watch(os.environ["MENDD_WITNESS"])
    # Let the `sitecustomize` that this one hides, if there is one, run as it would have.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours
