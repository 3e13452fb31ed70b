"""What mendd remembers: precedents, incidents and the feed."""
