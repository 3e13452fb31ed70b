"""Other supervisors' files into mendd's. Nothing in them is ever run."""
