"""Where release 0.1.0 had the precedent that `mendd.heal.replay` takes. See `mendd.store`."""
