"""Rotated boxes, polygons and masks: seeded scenes, and their times beside the peers'."""

import tracemalloc
from functools import partial

import numpy as np

import nonmax
from benchmarks.scenes import scene
from benchmarks.timing import best_times, heading, line, microseconds, times_an_image


def rotated(count, seed=0, layout="clustered"):
    return turned(*scene(layout, count, seed, np.float64), seed)


def turned(boxes, scores, seed=0):
    """Upright boxes, stretched and given an angle that changes slowly from place to place."""
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    noise = np.random.default_rng(seed).normal(0, 0.1, len(boxes))
    angles = centres.sum(axis=1) / 100 % np.pi + noise
    return np.column_stack([centres, sides * [1.4, 0.7], angles]), scores.astype(np.float64)


def blobs(count, seed=0, layout="clustered", points=32):
    """[N, points, 2] outlines with dents, like the nuclei that StarDist finds."""
    boxes, scores = scene(layout, count, seed, np.float64)
    centres, radii = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    turn = np.linspace(0, 2 * np.pi, points, endpoint=False)
    dents = np.random.default_rng(seed).uniform(0.8, 1, (count, points, 1))
    rays = np.column_stack([np.cos(turn), np.sin(turn)])
    return centres[:, None] + radii[:, None] * dents * rays, scores


def ellipses(count, side, widths, seed=0):
    """[N, side, side] masks, ten to an object."""
    rng = np.random.default_rng(seed)
    owner = rng.permutation(count) % max(count // 10, 1)
    radii = (np.exp(rng.uniform(*np.log(widths), (count, 1))) / 2)[owner]
    centres = rng.uniform(0.1 * side, 0.9 * side, (count, 2))[owner]
    centres += radii * rng.normal(0, 0.16, (count, 2))
    radii = radii * np.exp(rng.normal(0, 0.08, (count, 2)))
    x, y = (((np.arange(side) - centres[:, [at]]) / radii[:, [at]]) ** 2 for at in range(2))
    masks = x[:, None] < 1 - y[..., None]
    return masks, (rng.permutation(count) + 1) / (count + 1)


def in_degrees(boxes):
    return boxes * [1, 1, 1, 1, 180 / np.pi]


def rectangles(boxes):
    return [((x, y), (w, h), angle) for x, y, w, h, angle in in_degrees(boxes).tolist()]


def _rotated_boxes():
    import cv2
    import powerboxes

    from nonmax.dropin import opencv

    makers = {
        "nonmax": lambda b, s: partial(nonmax.nms, b, s, format="cxcywhr"),
        "drop-in": lambda b, s: partial(opencv.NMSBoxesRotated, rectangles(b), s, 0, 0.5),
        "OpenCV": lambda b, s: partial(cv2.dnn.NMSBoxesRotated, rectangles(b), s, 0, 0.5),
        "powerboxes": lambda b, s: partial(powerboxes.rotated_nms, in_degrees(b), s, 0.5, 0.0),
        "its R-tree": lambda b, s: partial(
            powerboxes.rtree_rotated_nms, in_degrees(b), s, 0.5, 0.0
        ),
    }
    heading("Greedy on rotated boxes: µs", "Boxes", *makers, "Times OpenCV", "Drop-in differs")
    for count in (30, 1000, 10_000):
        images = [rotated(count, seed) for seed in range(max(1, 3000 // count))]
        times = times_an_image(images, makers)
        kept = [[set(makers[who](*image)()) for who in ("drop-in", "OpenCV")] for image in images]
        differing = sum(len(ours ^ theirs) for ours, theirs in kept)
        ratio = f"{times['OpenCV'] / times['nonmax']:,.1f}"
        line(f"{count:,}", *map(microseconds, times.values()), ratio, differing)


def _growth():
    heading("Greedy on many shapes", "Shapes", "Count", "µs", "Peak bytes a shape")
    kinds = {"cxcywhr": (rotated, 1_000_000), "polygon": (blobs, 100_000)}
    for format, (make, most) in kinds.items():
        for count in (30, 1000, most // 10, most):
            call = partial(nonmax.nms, *make(count), format=format)
            call()
            seconds = best_times({"nonmax": call})["nonmax"]
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            line(format, f"{count:,}", microseconds(seconds), f"{peak / count:,.0f}")


def _masks():
    import supervision

    columns = "nonmax", "supervision", "Lead", "Reading them once", "Masks that differ"
    heading("Greedy on 300 dense masks of 640×640: µs", "Objects' widths", *columns)
    for widths in ((20, 60), (20, 400), (100, 400)):
        masks, scores = ellipses(300, 640, widths)
        theirs = supervision.Detections(
            supervision.mask_to_xyxy(masks), masks, scores, data={"row": np.arange(300)}
        )
        calls = {
            "nonmax": partial(nonmax.nms, masks, scores, format="mask"),
            "supervision": partial(theirs.with_nms, 0.5, class_agnostic=True, overlap_on="mask"),
            "reading": masks.view(np.uint8).max,
        }
        differing = len(set(calls["nonmax"]()) ^ set(calls["supervision"]().data["row"]))
        ours, peer, reading = best_times(calls, seconds=1).values()
        cells = microseconds(ours), microseconds(peer), f"{peer / ours:.1f}", microseconds(reading)
        line(f"{widths[0]} to {widths[1]} px", *cells, differing)


def run():
    _rotated_boxes()
    _growth()
    _masks()
