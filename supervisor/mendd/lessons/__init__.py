"""Making precedents: from a fix, from git history, and from the starter pack."""
