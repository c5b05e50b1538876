"""Ultralytics' `non_max_suppression`, and a patch for its models."""

import functools
import importlib
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from nonmax.api import arrays
from nonmax.api.decoding import by_anchor, decode
from nonmax.api.functions import greedy, require_method
from nonmax.api.head import settle
from nonmax.api.inputs import entry_floor
from nonmax.dropin.lenient import named
from nonmax.dropin.patching import Patch
from nonmax.engine.ranking import rank
from nonmax.errors import InputError, number
from nonmax.types import Array, Method

_MODULE = "ultralytics.utils.nms"


def non_max_suppression(
    prediction: Array,
    conf_thres: float = 0.25,
    iou_thres: float = 0.45,
    classes: Sequence[int] | None = None,
    agnostic: bool = False,
    multi_label: bool = False,
    max_det: int = 300,
    nc: int = 0,
    max_time_img: float = 0.05,
    max_nms: int = 30000,
    max_wh: int = 7680,
    rotated: bool = False,
    end2end: bool = False,
    return_idxs: bool = False,
    *,
    method: Method | None = None,
    labels: Sequence[Any] | None = None,
) -> Any:
    """For each image, rows of x1, y1, x2, y2, score, class and any further channels.

    `max_time_img` and `max_wh` have no effect: there is no time limit, and no class offset.
    Rotated heads, whose overlap it only estimates, and end-to-end heads go to Ultralytics' own
    function. `method` and `labels` are as in `patch`.
    """
    output = prediction[0] if isinstance(prediction, list | tuple) else prediction
    if rotated or end2end or output.shape[-1] == 6:
        if method is not None:
            raise InputError(f"{method} cannot take a rotated or an end-to-end head")
        theirs = inspect.unwrap(importlib.import_module(_MODULE).non_max_suppression)
        early = conf_thres, iou_thres, classes, agnostic, multi_label, max_det, nc
        return theirs(output, *early, rotated=rotated, end2end=end2end, return_idxs=return_idxs)

    count = nc or output.shape[1] - 4
    head = by_anchor(arrays.to_numpy("prediction", output), "yolov8", count)
    method = method or greedy(number("iou_thres", iou_thres, 0, 1))
    floor = _just_over(number("conf_thres", conf_thres, 0, 1), output.dtype)
    entry = entry_floor(method, floor, output.dtype)
    found = decode(head, "yolov8", count, entry, multi_label, strict=False)
    if classes is not None:
        found = found.only(np.flatnonzero(np.isin(found.origins[0], classes)))
    if len(found.scores) > max_nms:
        images = (np.flatnonzero(found.origins[1] == image) for image in range(len(head)))
        found = found.only(
            np.sort(np.concatenate([r[rank(found.scores[r], -np.inf)[:max_nms]] for r in images]))
        )
    found = settle(
        found,
        method,
        None if agnostic else named(found.origins[0], labels),
        len(head),
        floor,
        max_det,
        "drop",
    )

    rows = np.empty((len(found.scores), head.shape[2] - count + 2), found.boxes.dtype)
    rows[:, :4], rows[:, 4], rows[:, 5] = found.boxes, found.scores, found.origins[0]
    if rows.shape[1] > 6:
        rows[:, 6:] = found.extra(head, 4 + count)
    cuts = found.origins[1].searchsorted(np.arange(len(head) + 1)).tolist()
    parts = list(map(slice, cuts, cuts[1:]))
    results = [arrays.like(rows[part], output) for part in parts]
    return (
        (results, [arrays.like(found.origins[2, part], output) for part in parts])
        if return_idxs
        else results
    )


@functools.lru_cache(maxsize=256)
def _just_over(cut: float, dtype: Any) -> float:
    """Ultralytics drops a score that equals the cut, in the head's own type."""
    rounded = functools.partial(arrays.rounded, dtype=dtype)
    return arrays.least_such(
        lambda score: rounded(score) > rounded(cut) and score > 1e-45, cut / 2, 2.0
    )


def patch(method: Method | None = None, *, labels: Sequence[Any] | None = None) -> Patch:
    """Make Ultralytics' predictors and validators use nonmax, as a call or a `with` block.

    Without a `method` they keep Greedy at their own threshold. `labels[k]` is a fitted model's
    label for the detector's class k.
    """
    if method is not None:
        require_method(method)
    module = importlib.import_module(_MODULE)

    @functools.wraps(module.non_max_suppression)
    def patched(*args: Any, **keywords: Any) -> Any:
        if sys._getframe(1).f_code.co_name == "warmup":  # on noise, which a model would refuse
            return non_max_suppression(*args, **keywords)
        return non_max_suppression(*args, **keywords, method=method, labels=labels)

    return Patch([(module, "non_max_suppression", patched)])
