"""How a picture was fitted into a network's input."""

from typing import Any

import numpy as np

from nonmax.errors import InputError, one_of
from nonmax.types import Floats


def checked_size(name: str, size: Any) -> Floats:
    """(width, height), or one number for a square."""
    sides = np.asarray(size)
    if (
        sides.dtype.kind not in "iuf"
        or sides.shape not in ((), (2,))
        or not ((sides > 0) & (sides < np.inf)).all()
    ):
        raise InputError(f"{name} must be (width, height), got {size!r}")
    return np.broadcast_to(sides, 2).astype(np.float64)


def placement(input_size: Floats, image_sizes: Floats, pad: str) -> tuple[Floats, Floats]:
    """For each picture: where its corner lies in the input, and its scale in x and y.

    A picture is resized to whole pixels, and an odd pixel of padding goes to the right or below.
    """
    if one_of("pad", pad, ("center", "corner", "stretch")) == "stretch":
        return np.zeros_like(image_sizes), input_size / image_sizes
    fitted = np.round(image_sizes * (input_size / image_sizes).min(axis=1, keepdims=True)).clip(
        min=1
    )
    return (input_size - fitted) // 2 * (pad == "center"), fitted / image_sizes
