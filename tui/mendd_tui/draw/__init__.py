"""Pure functions from the daemon's answers to styled lines. None of them parses markup."""
