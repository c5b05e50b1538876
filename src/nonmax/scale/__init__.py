"""Large images and large inputs: tiles, and Dask."""

from nonmax.scale.tiles.merging import merge_tiles

__all__ = ["merge_tiles"]
