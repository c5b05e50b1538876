"""Every method, written plainly from its definition, in quadratic time and memory."""

import math
from typing import NamedTuple

import numpy as np


class Result(NamedTuple):
    indices: list
    scores: np.ndarray
    boxes: np.ndarray


def remoteness(boxes):
    a, b = boxes[:, None], boxes[None]
    shift = ((a[..., :2] - b[..., :2]) + (a[..., 2:] - b[..., 2:])) / 2
    hull = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    with np.errstate(all="ignore"):
        return (shift**2).sum(-1) / (hull**2).sum(-1)


def overlaps(boxes, kind="iou"):
    """All pairs, in the boxes' precision. NaN for those that do not intersect."""
    x1, y1, x2, y2 = boxes.T
    with np.errstate(all="ignore"):
        width = np.minimum.outer(x2, x2) - np.maximum.outer(x1, x1)
        height = np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1)
        shared, area = width.clip(0) * height.clip(0), (x2 - x1) * (y2 - y1)
        whole = np.minimum.outer(area, area) if kind == "ios" else np.add.outer(area, area) - shared
        value = shared / whole - (remoteness(boxes) if kind == "diou" else 0)
    return np.where(shared > 0, value.astype(float), np.nan)


def over(method, values, threshold):
    return values >= threshold if method.inclusive else values > threshold


def rel(box, to):
    box, to = box.astype(float), to.astype(float)
    size, unit = box[2:] - box[:2], to[2:] - to[:2]
    return np.append(((box[:2] + box[2:]) - (to[:2] + to[2:])) / 2 / unit, np.log(size / unit))


def f(method, overlap):
    return 1 - overlap if method.decay == "linear" else math.exp(-(overlap**2) / method.sigma)


# Each of the following takes one group in rank order, with its overlaps, and gives final scores
# (NaN where a box is removed) and boxes.


def sequential(method, boxes, scores, pairs, rows, density, nearby):
    name = type(method).__name__
    scores, merged = scores.astype(float), boxes.astype(float)
    original, waiting = scores.copy(), np.ones(len(boxes), bool)
    while waiting.any():
        best = np.flatnonzero(waiting & (scores == scores[waiting].max()))
        m = best[rows[best].argmin()]
        waiting[m] = False
        threshold = max(method.iou, float(density[m])) if name == "Adaptive" else method.iou
        near = np.flatnonzero(waiting & over(method, pairs[m], threshold))
        if name == "Soft":
            scores[near] *= [f(method, overlap) for overlap in pairs[m, near].tolist()]
            near = near[(pairs[m, near] == 1) & (method.decay == "linear")]
        elif name == "NOH" and float(density[m]) >= method.min_density:
            for b in near:
                miss = ((rel(boxes[b], boxes[m]) - nearby[m]) ** 2).sum()
                scores[b] *= math.exp(-miss / (2 * method.sigma**2))
            near = near[:0]
        elif name == "Merge":
            part = [m, *near]
            if method.into == "union":
                merged[m] = *boxes[part, :2].min(0), *boxes[part, 2:].max(0)
            elif original[part].sum() > 0:
                merged[m] = np.average(boxes[part].astype(float), 0, original[part])
        scores[near], waiting[near] = np.nan, False
    return scores, merged


def from_above(pairs):
    return np.where(np.tri(len(pairs), dtype=bool), np.nan, pairs)


def fast(method, boxes, scores, pairs, *_):
    removed = over(method, from_above(pairs), method.iou).any(0)
    return np.where(removed, np.nan, scores), boxes


def nearest(method, boxes, scores, pairs, *_):
    removes = over(method, from_above(pairs), method.iou)
    centres = boxes[:, :2].astype(float) / 2 + boxes[:, 2:].astype(float) / 2
    scores = scores.astype(float)
    for j in range(len(boxes)):
        closest = np.argsort(((centres[:j] - centres[j]) ** 2).sum(1), kind="stable")[: method.k]
        if removes[closest, j].any():
            scores[j] = np.nan
    return scores, boxes


def matrix(method, boxes, scores, pairs, *_):
    x = np.nan_to_num(from_above(pairs))
    cover = x.max(0)[:, None]
    with np.errstate(all="ignore"):
        if method.decay == "linear":
            terms = np.where(cover == 1, 1, (1 - x) / (1 - cover))
        else:
            terms = np.exp(-(x**2) / method.sigma) / np.exp(-(cover**2) / method.sigma)
    factors = terms.min(0).clip(max=1)
    return np.where(factors == 0, np.nan, scores * factors), boxes


def cluster(method, boxes, scores, pairs, *_):
    x, on, scores = from_above(pairs), np.ones(len(boxes), bool), scores.astype(float)
    removes = over(method, x, method.iou)
    for _ in range(method.rounds or len(boxes)):
        on, before = ~removes[on].any(0), on
        if (on == before).all():
            break
    c = np.nan_to_num(x) * on[:, None]
    final, moved = np.where(on, scores, np.nan), boxes.astype(float)
    if method.sigma is not None:
        factors = np.exp(-(c**2) / method.sigma)
        if method.distance:
            softened = np.minimum(1, factors + remoteness(boxes).astype(float) ** 0.6)
            factors = np.where(c > 0, softened, factors)
        final = scores * factors.prod(0)
    if method.weighted:
        weights = np.where(c > 0.8, c, 0) * scores + np.diag(scores)
        total = weights.sum(1)
        moved[total > 0] = (weights @ moved)[total > 0] / total[total > 0, None]
    return final, moved


PARALLEL = {"Fast": fast, "Nearest": nearest, "Matrix": matrix, "Cluster": cluster}


def suppress(
    boxes,
    scores,
    method,
    labels=None,
    images=None,
    min_score=None,
    limit=None,
    density=None,
    nearby=None,
    pairs=None,
):
    """For other shapes, `boxes` are their bounds and `pairs` their overlaps."""
    count = len(scores)
    labels, images, density = (
        np.zeros(count) if v is None else v for v in (labels, images, density)
    )
    nearby = np.zeros((count, 4)) if nearby is None else nearby
    floor = scores.dtype.type(-np.inf if min_score is None else min_score)
    groups = {}
    for row in np.argsort(-scores, kind="stable"):
        if scores[row] >= floor:
            groups.setdefault((images[row], labels[row]), []).append(row)
    final, moved = np.full(count, np.nan), boxes.astype(float)
    solve = PARALLEL.get(type(method).__name__, sequential)
    for rows in map(np.array, groups.values()):
        own = overlaps(boxes[rows], method.overlap) if pairs is None else pairs[np.ix_(rows, rows)]
        group = boxes[rows], scores[rows], own, rows, density[rows], nearby[rows]
        final[rows], moved[rows] = solve(method, *group)
    by_image = {image: [] for image in images}
    for row in np.argsort(-final, kind="stable").tolist():
        if final[row].astype(scores.dtype) >= floor:
            by_image[images[row]].append(row)
    indices = [row for rows in by_image.values() for row in rows[:limit]]
    return Result(indices, final[indices], moved[indices])
