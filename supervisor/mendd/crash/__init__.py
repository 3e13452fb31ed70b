"""Reading the output of a service that died."""
