"""The commonest call, in two microseconds: `nms` on one image's few boxes."""

import math
from typing import Any

import numpy as np

from nonmax.api import arrays
from nonmax.api.arrays import FLOAT32, FLOAT64, INT64
from nonmax.engine.few import FEW, UNRANKED, sweep_few
from nonmax.engine.ranking import rank
from nonmax.methods.base import threshold_for
from nonmax.types import Array

_NONE = np.empty(0, np.int64)


def nms_of_few(
    boxes: Array, scores: Array, iou: Any, labels: Array, min_score: Any, limit: Any
) -> Array:
    """The result, or None for anything unusual or wrong, which the general path then handles."""
    if type(boxes) is not np.ndarray:
        return _of_tensors(boxes, scores, iou, labels, min_score, limit)
    if type(scores) is not np.ndarray or type(iou) is not float or not 0 <= iou <= 1:
        return None
    shape, dtype = scores.shape, scores.dtype
    if len(shape) != 1 or shape[0] > FEW or boxes.shape != (shape[0], 4):
        return None
    if boxes.dtype is not dtype or (dtype is not FLOAT32 and dtype is not FLOAT64):
        return None
    if labels is None:
        labels = _NONE
    elif type(labels) is not np.ndarray or labels.shape != shape:
        return None
    elif labels.dtype is not INT64 or not labels.flags.carray:
        if labels.dtype.kind not in "iu":
            return None
        labels = labels.astype(INT64)
    if min_score is None:
        floor = -math.inf
    elif type(min_score) is float and not math.isnan(min_score):
        floor = arrays.score_floor(min_score, dtype)
    else:
        return None
    if not (boxes.flags.carray and scores.flags.carray):
        boxes, scores = boxes.copy(), scores.copy()
    ranked = rank(scores, floor) if shape[0] > UNRANKED else _NONE
    threshold = threshold_for(iou, False, dtype.itemsize)
    kept = sweep_few(boxes, scores, labels, ranked, threshold, floor)
    if limit is None or kept is None:
        return kept
    return kept[:limit] if type(limit) is int and limit >= 0 else None


def _of_tensors(
    boxes: Array, scores: Array, iou: Any, labels: Array, min_score: Any, limit: Any
) -> Array:
    if not (arrays.is_tensor(boxes) and arrays.is_tensor(scores)):
        return None
    if scores.numel() > FEW or scores.element_size() < 4:
        return None
    if labels is not None:
        labels = arrays.to_numpy("labels", labels)
    corners, values = arrays.to_numpy("boxes", boxes), arrays.to_numpy("scores", scores)
    kept = nms_of_few(corners, values, iou, labels, min_score, limit)
    return None if kept is None else arrays.like(kept, boxes)
