"""The process that sets up isolation. It uses only the standard library, and imports little."""
