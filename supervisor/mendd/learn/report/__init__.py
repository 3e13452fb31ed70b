"""What the journal says over time: figures for each week, and a page for each kind of fault."""
