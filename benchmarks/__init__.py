"""Measurements beside the peers. The tests share the scenes."""
