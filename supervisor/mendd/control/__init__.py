"""Where release 0.1.0 had the control socket's client. It is now in `mendd.protocol`."""
