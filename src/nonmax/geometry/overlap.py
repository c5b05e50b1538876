"""How much two boxes overlap.

A box is a tuple (x1, y1, x2, y2) of scalars, lanes or arrays. Overlaps are computed in the boxes'
own precision, and IoU in torchvision's order of operations.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from nonmax.jit import inline
from nonmax.jit.lanes import maximum, minimum

Box: TypeAlias = tuple[Any, Any, Any, Any]

IOU, IOS, DIOU = range(3)
MEASURES = {"iou": IOU, "ios": IOS, "diou": DIOU}


@inline
def area(box: Box) -> Any:
    return (box[2] - box[0]) * (box[3] - box[1])


@inline
def shared_sides(a: Box, b: Box) -> tuple[Any, Any]:
    """The width and height of the intersection."""
    width = minimum(a[2], b[2]) - maximum(a[0], b[0])
    height = minimum(a[3], b[3]) - maximum(a[1], b[1])
    return maximum(width, 0), maximum(height, 0)


@inline
def remoteness(a: Box, b: Box) -> Any:
    """DIoU's R: the squared distance of the centres over the enclosing box's squared diagonal."""
    dx, dy = (a[0] - b[0]) + (a[2] - b[2]), (a[1] - b[1]) + (a[3] - b[3])  # both doubled
    width = maximum(a[2], b[2]) - minimum(a[0], b[0])
    height = maximum(a[3], b[3]) - minimum(a[1], b[1])
    return (dx * dx + dy * dy) / (width * width + height * height) * 0.25


@inline
def overlap(measure: int, a: Box, b: Box) -> tuple[Any, Any]:
    """The overlap, and whether the boxes intersect: if not, it means nothing."""
    width, height = shared_sides(a, b)
    shared = width * height
    whole = minimum(area(a), area(b)) if measure == IOS else area(a) + area(b) - shared
    value = shared / whole
    if measure == DIOU:
        value = value - remoteness(a, b)
    return value, shared > 0


def exclusive(threshold: Any, inclusive: bool, dtype: DTypeLike) -> Any:
    """The value of `dtype` that an overlap of that type must exceed to be over `threshold`."""
    threshold = np.asarray(threshold, np.float64)
    nearest = threshold.astype(dtype)
    too_high = nearest >= threshold if inclusive else nearest > threshold
    with np.errstate(under="ignore"):
        return np.where(too_high, np.nextafter(nearest, -1), nearest).astype(np.float64)
