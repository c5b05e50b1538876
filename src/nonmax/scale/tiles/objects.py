"""From links between views to objects."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nonmax.engine.ranking import rank
from nonmax.jit import inline, kernel
from nonmax.scale.tiles.links import Links
from nonmax.scale.tiles.views import Views
from nonmax.types import Floats, Rows

_LOOKED_AT = 32  # views of each object, for a common tile: one object may span any number


class Objects(NamedTuple):
    """By row."""

    leaders: Rows  # the view that stands for its object: the best whole one, else the best
    joined: NDArray[np.bool_]  # whether it leads an object that no tile holds whole


def gather(views: Views, order: Rows, links: Links) -> Objects:
    """The objects of the views in `order`, which is best first."""
    count = len(views.tiles)
    roots, ring, objects = (
        np.arange(count),
        np.arange(count),
        Objects(np.full(count, -1), np.zeros(count, np.bool_)),
    )
    _unite(views.tiles, links.pairs.take(rank(links.likeness, -np.inf), 0), roots, ring)
    _elect(views, order, roots, views.boxes.copy(), objects)
    return objects


@inline
def _root(roots: Rows, row: int) -> int:
    while roots[row] != row:
        roots[row] = roots[roots[row]]
        row = roots[row]
    return row


@inline
def _share_a_tile(tiles: Rows, ring: Rows, a: int, b: int) -> bool:
    own = a
    for _ in range(_LOOKED_AT):
        other = b
        for _ in range(_LOOKED_AT):
            if tiles[own] == tiles[other]:
                return True
            other = ring[other]
            if other == b:
                break
        own = ring[own]
        if own == a:
            break
    return False


@kernel
def _unite(tiles: Rows, pairs: Rows, roots: Rows, ring: Rows) -> None:
    """Follow the likest links first. What one tile has told apart stays apart.

    `ring` leads from each view to the next of its object, and from the last back to the first.
    """
    for at in range(len(pairs)):
        a, b = pairs[at, 0], pairs[at, 1]
        if _root(roots, a) != _root(roots, b) and not _share_a_tile(tiles, ring, a, b):
            roots[_root(roots, b)] = _root(roots, a)
            ring[a], ring[b] = ring[b], ring[a]


@kernel
def _elect(views: Views, order: Rows, roots: Rows, hulls: Floats, objects: Objects) -> None:
    leaders, joined = objects
    for row in order:
        root = roots[row] = _root(roots, row)
        for axis in range(2):
            hulls[root, axis] = min(hulls[root, axis], views.boxes[row, axis])
            hulls[root, axis + 2] = max(hulls[root, axis + 2], views.boxes[row, axis + 2])
    for row in order:
        whole = leaders[roots[row]] < 0
        for axis in range(2):
            whole &= views.windows[row, axis] <= hulls[roots[row], axis]
            whole &= views.windows[row, axis + 2] >= hulls[roots[row], axis + 2]
        if whole:
            leaders[roots[row]] = row
    for row in order:
        if leaders[roots[row]] < 0:
            leaders[roots[row]], joined[row] = row, True
        leaders[row] = leaders[roots[row]]
