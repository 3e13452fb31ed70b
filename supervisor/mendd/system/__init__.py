"""What the operating system offers beyond `os`. Standard library only, as the keeper uses it."""
