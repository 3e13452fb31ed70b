"""The control socket, and all that its clients may import."""
