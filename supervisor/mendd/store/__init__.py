"""All that mendd stores in SQLite, and the bank that shares it between hosts."""
