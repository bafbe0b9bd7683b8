"""Which trials a sweep has: those of its manifest, of a search, and of a split table."""
