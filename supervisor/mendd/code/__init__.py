"""Source code: decoding, parsing, comparing and editing it. Nothing here runs it."""
