"""From a detector's raw head to its candidates."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nonmax.engine.picking import Scores, Steps
from nonmax.errors import InputError, one_of
from nonmax.geometry.formats import to_xyxy
from nonmax.geometry.letterbox import checked_size
from nonmax.types import Floats, Rows

# For each layout: the channel of the first class, and the shape.
LAYOUTS = {
    "yolov8": (4, "[B, 4 + C, N]"),
    "yolov5": (5, "[B, N, 5 + C]"),
    "yolox": (5, "[B, N, 5 + C]"),
}

_MOST_EXTRA = 2048  # channels: more suggests that the axes are the other way round
_STRIDES = (8, 16, 32, 64)


class Decoded(NamedTuple):
    """By image, then anchor, then class."""

    boxes: Floats
    scores: Floats
    classes: Rows
    images: Rows
    anchors: Rows
    extra: Floats  # the channels past the classes

    def only(self, mask: Any) -> "Decoded":
        return Decoded(*(column[mask] for column in self))


def by_anchor(head: NDArray[Any], layout: str, classes: int) -> Floats:
    """The head as [B, N, channels]: a view, with one of its last two axes contiguous."""
    first, shape = LAYOUTS[one_of("layout", layout, LAYOUTS)]
    if head.dtype.kind != "f" or head.itemsize > 8:
        raise InputError(f"the head must be floats, got {head.dtype}: dequantise it first")
    view = head[None] if head.ndim == 2 else head
    if view.ndim == 3:
        view = view.transpose(0, 2, 1) if layout == "yolov8" else view
        anchors, channels = view.shape[1:]
        swapped = channels > max(first + classes, 2 * anchors) and anchors - classes in (4, 5)
        if 0 <= channels - first - classes <= _MOST_EXTRA and not swapped:
            tidy = view.flags.c_contiguous or view.transpose(0, 2, 1).flags.c_contiguous
            return (
                view
                if tidy and view.dtype.isnative and view.flags.aligned
                else np.array(view, f"f{view.itemsize}", order="C")
            )
    raise InputError(
        f"a {layout} head is {shape} with C = {classes}, but this one is {list(head.shape)}"
    )


def decode(
    head: Floats,
    layout: str,
    classes: int,
    floor: float,
    multi_label: bool,
    input_size: Any = None,
    strict: bool = True,
) -> Decoded:
    """The candidates that score at least `floor`, from a head as `by_anchor` gives it.

    Unless `strict`, scores over 1 are taken as they are, and negative ones and NaN as 0.
    """
    first, own = LAYOUTS[layout][0], head.dtype
    table = _class_scores(head, first, classes)
    best, most = table.best(), np.array(1 if strict else np.inf, own).view(table.bits.dtype)
    if best.max(initial=0) > most or (
        first == 5 and head[..., 4].view(best.dtype).max(initial=0) > most
    ):
        return decode(
            _mended(head, first + classes, layout, strict),
            layout,
            classes,
            floor,
            multi_label,
            input_size,
            strict,
        )

    wide = np.promote_types(own, np.float32)
    scores = best.view(own).astype(wide, copy=False)
    if first == 5:
        scores = scores * head[..., 4]
    places = np.flatnonzero(scores >= np.float64(floor))
    floors = best.take(places)
    if multi_label:
        objectness = (
            head[(*np.divmod(places, head.shape[1]), 4)].astype(wide)
            if first == 5
            else np.ones(len(places))
        )
        least = max(floor, 0) / objectness.clip(min=1e-30)  # a little lower, below, for rounding
        floors = np.maximum(least.clip(max=6e4).astype(own).view(best.dtype), 4) - 4
    places, labels = table.pick(places, floors, multi_label)

    images, anchors = np.divmod(places, max(head.shape[1], 1))
    leading = head[images, anchors, :first].astype(wide, copy=False)
    scores = head[images, anchors, labels + first].astype(wide, copy=False)
    boxes = np.ascontiguousarray(leading[:, :4])
    if layout == "yolox":
        boxes = _off_the_grid(boxes, anchors, head.shape[1], input_size)
    extra = head[images, anchors, first + classes :].astype(wide, copy=False)
    scores = scores * leading[:, 4] if first == 5 else scores
    found = Decoded(to_xyxy(boxes, "cxcywh"), scores, labels, images, anchors, extra)
    return (
        found.only(enough)
        if multi_label and not (enough := scores >= np.float64(floor)).all()
        else found
    )


def _class_scores(head: Floats, first: int, classes: int) -> Scores:
    images, anchors, channels = head.shape
    if head.flags.c_contiguous:
        flat, steps = head, Steps(first, anchors * channels, channels, 1)
    else:
        flat, steps = (
            head.transpose(0, 2, 1),
            Steps(first * anchors, anchors * channels, 1, anchors),
        )
    bits = flat.reshape(-1).view(f"u{head.itemsize}")
    bits.flags.writeable = False  # so that read-only heads need no kernels of their own
    return Scores(bits, steps, (images, anchors, classes))


def _mended(head: Floats, end: int, layout: str, strict: bool) -> Floats:
    """A copy whose scores have no sign bit, which -0.0 has too; or an error."""
    scores = head[..., 4:end]
    if strict and (wrong := ~((scores >= 0) & (scores <= 1))).any():
        image, anchor, channel = np.argwhere(wrong)[0]
        raise InputError(
            f"image {image}, anchor {anchor}, channel {4 + channel}: the score "
            f"{scores[image, anchor, channel]} is outside [0, 1]. Logits need a sigmoid first; "
            f"else check that the layout is {layout} and the number of classes is right"
        )
    head = head.copy()
    head[..., 4:end] = np.where(scores > 0, scores, 0)
    return head


def _off_the_grid(boxes: Floats, anchors: Rows, count: int, input_size: Any) -> Floats:
    """YOLOX gives an offset from its cell and the logarithms of the sides, in cells."""
    if input_size is None:
        raise InputError("the layout yolox needs input_size=(width, height) to decode its grid")
    strides = np.array(_STRIDES)
    grids = -(-checked_size("input_size", input_size).astype(int) // strides[:, None])
    ends = np.cumsum(grids.prod(axis=1))
    if count not in ends[2:]:
        raise InputError(
            f"input_size={input_size} gives {ends[2]} anchors, but the head has {count}"
        )
    level = np.searchsorted(ends, anchors, "right")
    y, x = np.divmod(anchors - np.append(0, ends)[level], grids[level, 0])
    with np.errstate(over="ignore"):
        cells = np.hstack([boxes[:, :2] + np.column_stack([x, y]), np.exp(boxes[:, 2:])])
        decoded: Floats = (cells * strides[level, None]).astype(boxes.dtype)
    return decoded
