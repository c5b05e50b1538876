"""Formats and overlaps: upright and rotated boxes, polygons and masks."""
