"""Running processes. Nothing here knows of healing."""
