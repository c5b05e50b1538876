"""Finding the candidates among a detector's class scores, at the speed of reading them.

Scores are read as unsigned integers. For floats that are not negative, that keeps their order, in
any precision; and a negative score or a NaN shows as larger than every other.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nonmax.jit import kernel
from nonmax.jit.lanes import LANES, first_lane, load
from nonmax.jit.memory import pointer
from nonmax.types import Floats, Rows


class Steps(NamedTuple):
    """Where the scores lie in a flat array."""

    start: int
    image: int
    anchor: int
    label: int


class Scores(NamedTuple):
    bits: NDArray[Any]  # flat
    steps: Steps
    shape: tuple[int, int, int]  # images, anchors, labels

    def best(self) -> NDArray[Any]:
        """[images, anchors]: the bits of the highest score."""
        best = np.zeros(self.shape[:2], self.bits.dtype)
        _best(self.bits, *self.steps, self.shape[2], best)
        return best

    def pick(self, places: Rows, floors: NDArray[Any], several: bool) -> tuple[Rows, Rows]:
        """For some places in `best`: the best label, or each that reaches the place's floor."""
        picks = np.empty((2, len(places) * (self.shape[2] if several else 1) + 1), np.int64)
        count = _pick(self.bits, *self.steps, *self.shape[1:], places, floors, several, picks)
        return picks[0, :count], picks[1, :count]


@kernel
def _best(
    bits: NDArray[Any],
    start: int,
    image_step: int,
    anchor_step: int,
    label_step: int,
    labels: int,
    best: NDArray[Any],
) -> None:
    values, out, anchors = pointer(bits), pointer(best), best.shape[1]
    for image in range(len(best)):
        first, at = start + image * image_step, image * anchors
        if anchor_step == 1:  # a row for each label: take four in one go, the last ones twice
            for label in range(0, labels, 4):
                a, b = first + label * label_step, first + min(label + 1, labels - 1) * label_step
                c = first + min(label + 2, labels - 1) * label_step
                d = first + min(label + 3, labels - 1) * label_step
                for n in range(anchors):
                    highest = max(
                        max(values[a + n], values[b + n]), max(values[c + n], values[d + n])
                    )
                    out[at + n] = max(out[at + n], highest)
        else:
            for anchor in range(anchors):
                highest, a = out[at + anchor], first + anchor * anchor_step
                for label in range(labels):
                    highest = max(highest, values[a + label])
                out[at + anchor] = highest


@kernel
def _pick(
    bits: NDArray[Any],
    start: int,
    image_step: int,
    anchor_step: int,
    label_step: int,
    anchors: int,
    labels: int,
    places: Rows,
    floors: NDArray[Any],
    several: bool,
    picks: Rows,
) -> int:
    values, chosen, their_labels = pointer(bits), pointer(picks[0]), pointer(picks[1])
    count = 0
    for at in range(len(places)):
        place, floor = places[at], floors[at]
        first = start + place // anchors * image_step + place % anchors * anchor_step
        for label in range(labels):
            if values[first + label * label_step] >= floor:
                chosen[count], their_labels[count] = place, label
                count += 1
                if not several:
                    break
    return count


def over(planes: Floats, boxes: Floats, cut: float) -> tuple[Floats, Floats, Rows, Rows]:
    """From float32 scores [images, labels, N], in their order, those over `cut`.

    Returns their boxes (from [images, N, 4]), scores, planes (image × labels + label) and places
    in those.
    """
    found = np.empty(planes.size + 1, np.int64)
    count = _over(planes, cut, found)
    picked = (
        np.empty((count, 4), np.float32),
        np.empty(count, np.float32),
        *np.empty((2, count), np.int64),
    )
    _gather(planes, boxes, found, *picked)
    return picked  # type: ignore[return-value]


@kernel
def _over(planes: Floats, cut: float, found: Rows) -> int:
    values, out, whole, count = pointer(planes), pointer(found), planes.size & -LANES, 0
    for block in range(0, whole, LANES):
        lanes = load(values, block) > cut
        while lanes:
            out[count] = block + first_lane(lanes)
            count += 1
            lanes &= lanes - 1
    for at in range(whole, planes.size):
        out[count] = at
        count += values[at] > cut
    return count


@kernel
def _gather(
    planes: Floats,
    boxes: Floats,
    found: Rows,
    corners: Floats,
    scores: Floats,
    plane_of: Rows,
    places: Rows,
) -> None:
    _, labels, size = planes.shape
    plane = image = 0
    for row in range(len(scores)):
        while found[row] >= (plane + 1) * size:
            plane += 1
            image = plane // labels
        place = found[row] - plane * size
        scores[row], plane_of[row], places[row] = pointer(planes)[found[row]], plane, place
        for corner in range(4):
            pointer(corners)[4 * row + corner] = pointer(boxes)[4 * (image * size + place) + corner]
