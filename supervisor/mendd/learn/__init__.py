"""From curing to preventing: rules, corrections, review, and keeping memory in order."""
