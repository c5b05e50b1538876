"""The front door: check once, convert once, call a method."""
