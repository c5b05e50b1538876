"""Ranking, the spatial index and the drivers. Nothing here knows a method by name."""
