"""Which rows can be suppressed at all."""

import math
from typing import Any

from nonmax.geometry.overlap import Box, area, box_in_row
from nonmax.jit import inline, kernel
from nonmax.jit.memory import pointer
from nonmax.types import Floats


@inline
def is_valid(box: Box, score: Any) -> Any:
    """No negative size, and a finite area and score. That rules out NaN and infinity anywhere."""
    return (
        (box[2] >= box[0]) & (box[3] >= box[1]) & (area(box) < math.inf) & (abs(score) < math.inf)
    )


@kernel
def all_valid(boxes: Floats, scores: Floats) -> bool:
    corners, values = pointer(boxes), pointer(scores)
    valid = True
    for row in range(len(scores)):
        valid &= is_valid(box_in_row(corners, row), values[row])
    return valid


@kernel
def all_within(values: Floats, least: float, most: float) -> bool:
    numbers, within = pointer(values), True
    for at in range(values.size):
        within &= (least <= numbers[at]) & (numbers[at] <= most)
    return within
