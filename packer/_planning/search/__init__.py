"""The heuristics: they build jobs greedily, and improve them by local search."""
