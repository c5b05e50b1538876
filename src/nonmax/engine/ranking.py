"""Rank order: the higher score first, and of equal scores the lower row."""

import numpy as np
from numpy.typing import NDArray

from nonmax.jit import inline, kernel
from nonmax.jit.lanes import LANES, count_lanes, load
from nonmax.jit.memory import Pointer, carve, pointer
from nonmax.types import Floats, Rows


def rank(scores: Floats, floor: float) -> Rows:
    """The rows that score at least `floor`, in rank order.

    Each row is packed with the leading bits of its score into one integer. Sorting those is
    vectorised, and several times faster than `argsort`.
    """
    row_bits = len(scores).bit_length()
    order = np.empty(len(scores), np.int64)
    if (count := _pack(scores, floor, row_bits, order)) < len(order):
        order = order[:count]
    order.sort()
    if scores.itemsize == 4:  # the leading bits are all that a float32 has
        _keep_rows(order, row_bits)
        return order
    alike = np.zeros(len(order), np.bool_)
    if _unpack(order, row_bits, scores, alike):
        rows = order[alike]
        order[alike] = rows[np.argsort(-scores[rows], kind="stable")]
    return order


@inline
def _key(score: float, row: int, row_bits: int) -> int:
    bits = np.float64(0.0 - score).view(np.int64)  # both zeros become +0.0
    return int((bits ^ ((bits >> 63) & (2**63 - 1))) >> row_bits << row_bits | row)


@kernel
def _pack(scores: Floats, floor: float, row_bits: int, keys: Rows) -> int:
    values, packed = pointer(scores), pointer(keys)
    count = 0
    for row in range(len(scores)):
        count += values[row] >= floor
    if count == len(scores):  # this loop is vectorised
        for row in range(count):
            packed[row] = _key(values[row], row, row_bits)
        return count
    count = 0
    for row in range(len(scores)):
        packed[count] = _key(values[row], row, row_bits)
        count += values[row] >= floor
    return count


@kernel
def _unpack(keys: Rows, row_bits: int, scores: Floats, alike: NDArray[np.bool_]) -> bool:
    """Turn keys into rows. Marks those with equal leading bits; True if any are out of order."""
    row_mask = (1 << row_bits) - 1
    disordered = False
    for at in range(1, len(keys)):
        before, key = keys[at - 1], keys[at]
        if before >> row_bits == key >> row_bits:
            alike[at - 1] = alike[at] = True
            disordered |= scores[before & row_mask] < scores[key & row_mask]
    _keep_rows(keys, row_bits)
    return disordered


@kernel
def _keep_rows(keys: Rows, row_bits: int) -> None:
    for at in range(len(keys)):
        keys[at] &= (1 << row_bits) - 1


@inline
def rank_few(scores: Pointer, count: int, floor: float, order: Pointer, scratch: Pointer) -> int:
    """As `rank`, within a kernel, by counting each row's betters. Returns the length of `order`."""
    values = carve(scratch, 0, scores)
    rows = carve(values, count + LANES, np.int64)
    taking_part = 0
    for row in range(count):
        values[taking_part], rows[taking_part] = scores[row], row
        taking_part += scores[row] >= floor
    for at in range(taking_part, taking_part + LANES):
        values[at] = -np.inf
    for at in range(taking_part):
        score, home = values[at], at & -LANES
        betters = count_lanes((load(values, home) == score) & ((1 << (at - home)) - 1))
        for block in range(0, home, LANES):
            betters += count_lanes(load(values, block) >= score)
        for block in range(home, taking_part, LANES):
            betters += count_lanes(load(values, block) > score)
        order[betters] = rows[at]
    return taking_part
