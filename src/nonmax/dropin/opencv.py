"""`cv2.dnn.NMSBoxes`, `NMSBoxesBatched` and `softNMSBoxes`. Boxes are x, y, width, height."""

import functools
from typing import Any

import numpy as np

from nonmax.api import arrays
from nonmax.api.arrays import FLOAT32, FLOAT64
from nonmax.api.inputs import column, leading_shape
from nonmax.dropin.lenient import indices, outcome_of
from nonmax.engine.ranking import rank
from nonmax.errors import InputError, number
from nonmax.geometry.formats import to_xyxy
from nonmax.methods import Soft
from nonmax.methods.easing import Easing
from nonmax.types import Array, Floats

SOFTNMS_LINEAR, SOFTNMS_GAUSSIAN = 1, 2


def NMSBoxes(
    bboxes: Array,
    scores: Array,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Any:
    """int32 indices, or an empty tuple. `top_k` cuts before suppression."""
    return NMSBoxesBatched(bboxes, scores, None, score_threshold, nms_threshold, eta, top_k)


def NMSBoxesBatched(
    bboxes: Array,
    scores: Array,
    class_ids: Array,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Any:
    boxes, values = _converted(bboxes, scores)
    labels = None if class_ids is None else column("class_ids", class_ids, values.shape)
    rows = (values > np.float32(score_threshold)).nonzero()[0]
    if 0 < top_k < len(rows):
        rows = rows[rank(values[rows], -np.inf)[:top_k]]
    if len(rows) < len(values):
        boxes, values, labels = (
            boxes.take(rows, 0),
            values[rows],
            None if labels is None else labels[rows],
        )
    method = _method(float(nms_threshold), float(eta), len(rows) if eta < 1 else 0)
    kept = indices(boxes, values.astype(FLOAT64), labels, method)
    return rows[kept].astype(np.int32) if len(kept) else ()


def softNMSBoxes(
    bboxes: Array,
    scores: Array,
    score_threshold: float,
    nms_threshold: float,
    top_k: int = 0,
    sigma: float = 0.5,
    method: int = SOFTNMS_GAUSSIAN,
) -> tuple[Any, Any]:
    """The final scores and their indices. The Gaussian method ignores `nms_threshold`."""
    if method not in (SOFTNMS_LINEAR, SOFTNMS_GAUSSIAN):
        raise InputError(f"method must be SOFTNMS_LINEAR or SOFTNMS_GAUSSIAN, got {method!r}")
    boxes, values = _converted(bboxes, scores)
    soft = _soft(float(nms_threshold), float(sigma), method == SOFTNMS_LINEAR)
    outcome = outcome_of(
        boxes, np.fmax(values, 0), None, soft, float(score_threshold), top_k or None
    )
    kept, final = outcome.kept, outcome.scores
    assert final is not None
    if score_threshold <= 0:  # then OpenCV lists even the boxes whose factor was 0
        zeroed = np.setdiff1d(np.flatnonzero(final == 0), kept) if (final == 0).any() else kept[:0]
        kept = np.append(kept, zeroed)[: top_k or None]
    return (final[kept].astype(FLOAT32), kept.astype(np.int32)) if len(kept) else ((), ())


def _converted(bboxes: Array, scores: Array) -> tuple[Floats, Floats]:
    boxes = arrays.to_numpy("bboxes", bboxes)
    values = arrays.to_numpy("scores", scores).reshape(-1)  # OpenCV takes a column too
    values = arrays.plain(column("scores", values, leading_shape(boxes)), FLOAT32)
    return to_xyxy(arrays.plain(boxes.reshape(-1, 4), FLOAT64), "xywh"), values


@functools.lru_cache(maxsize=4096)
def _threshold(nms_threshold: float) -> float:
    """The highest IoU that is not over OpenCV's threshold, which meets 1 - float32(1 - IoU)."""
    limit = np.float32(min(number("nms_threshold", nms_threshold, 0), 1))
    if limit == 1:
        return 1.0
    first_over = arrays.least_such(lambda iou: bool(1 - np.float32(1 - iou) > limit), 0.0, 1.0)
    return float(np.nextafter(first_over, 0))


@functools.lru_cache(maxsize=256)
def _method(nms_threshold: float, eta: float, most_kept: int) -> Easing | float:
    if not eta > 0:
        raise InputError(f"eta must be positive, got {eta!r}")
    steps = [np.float32(nms_threshold)]
    while eta < 1 and steps[-1] > 0.5 and len(steps) < most_kept:
        steps.append(steps[-1] * np.float32(eta))
    thresholds = tuple(_threshold(float(step)) for step in steps)
    return Easing(thresholds) if len(steps) > 1 else thresholds[0]


@functools.lru_cache(maxsize=256)
def _soft(nms_threshold: float, sigma: float, linear: bool) -> Soft:
    return Soft(_threshold(nms_threshold), "linear") if linear else Soft(sigma=sigma)
