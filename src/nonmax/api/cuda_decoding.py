"""From a raw head on a GPU to its candidates there, as `decoding` finds them on the CPU."""

import sys
from typing import Any

import numpy as np

from nonmax.api import arrays
from nonmax.api.decoding import LAYOUTS, ORIENTED, Decoded, by_anchor, off_the_grid
from nonmax.types import Array


class DecodedOnDevice(Decoded):
    def only(self, rows: Array) -> Decoded:
        return DecodedOnDevice(self.boxes[rows], self.scores[rows], self.origins[:, rows])

    def extra(self, head: Array, start: int) -> Array:
        return head[self.origins[1], self.origins[2], start:].to(self.boxes.dtype)


def decode_on_device(
    output: Array, layout: str, classes: int, floor: float, multi_label: bool, input_size: Any
) -> tuple[Array, Decoded] | None:
    """The head by anchor, and its candidates; or None for a head that is unusual or wrong."""
    torch = sys.modules["torch"]
    if layout == ORIENTED or not output.is_floating_point() or not output.numel():
        return None
    by_anchor(np.empty(output.shape, np.float32), layout, classes)  # checks the shape alone
    head, first = (output[None] if output.ndim == 2 else output).detach(), LAYOUTS[layout][0]
    head, end = head.mT if first == 4 else head, first + classes
    lowest = head[..., 4 if layout == "yolox" else 2 : end].amin()  # of sides and scores
    extremes = torch.stack([lowest, head[..., 4:end].amax()])

    scores, best = head[..., first:end], None
    if not multi_label:
        scores, best = scores.max(2, keepdim=True)
    scores = scores.to(torch.promote_types(head.dtype, torch.float32))
    if first == 5:
        scores = scores * head[..., 4:5]
    least = arrays.rounded(floor, scores.dtype)
    images, anchors, labels = (scores >= least if least >= floor else scores > least).nonzero().T
    lowest, highest = extremes.tolist()
    if not (lowest >= 0 and highest <= 1):
        return None

    boxes = head[images, anchors, :4].to(scores.dtype)
    if layout == "yolox":
        count = head.shape[1]
        cells = off_the_grid(np.zeros((count, 4)), np.arange(count), count, input_size)
        corners, strides = arrays.like(cells, head)[anchors].split(2, 1)
        centres, sides = boxes.double().split(2, 1)
        boxes = torch.cat([centres * strides + corners, sides.exp() * strides], 1).to(scores.dtype)
    centres, sides = boxes.split(2, 1)
    boxes = torch.cat([centres.sub(sides, alpha=0.5), centres.add(sides, alpha=0.5)], 1)
    origins = torch.stack([labels if best is None else best[images, anchors, 0], images, anchors])
    return head, DecodedOnDevice(boxes, scores[images, anchors, labels], origins)
