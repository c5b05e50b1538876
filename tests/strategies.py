"""Generated inputs. Hypothesis picks the kind of scene, and a seeded generator fills it."""

import numpy as np
from hypothesis import strategies as st

from benchmarks.scenes import LAYOUTS, scene
from nonmax import NOH, Adaptive, Cluster, Fast, Greedy, Matrix, Merge, Nearest, Soft
from nonmax.geometry.formats import from_xyxy

thresholds = st.sampled_from([0.0, 0.1, 0.25, 0.3, 1 / 3, 0.5, 0.7, 0.9, 1.0]) | st.floats(0, 1)
overlaps = st.fixed_dictionaries(
    {"overlap": st.sampled_from(["iou", "ios", "diou"]), "inclusive": st.booleans()}
)
sigmas = st.sampled_from([0.2, 0.5, 2.0])
decays = st.sampled_from(["gaussian", "linear"])
rounds = st.sampled_from([None, 1, 2, 3])
FIELDS = {
    "greedy": (Greedy, {"iou": thresholds}),
    "adaptive": (Adaptive, {"iou": thresholds}),
    "soft": (Soft, {"iou": thresholds, "decay": decays, "sigma": sigmas}),
    "noh": (NOH, {"iou": thresholds, "sigma": sigmas, "min_density": st.floats(0, 1)}),
    "merge": (Merge, {"iou": thresholds, "into": st.sampled_from(["mean", "union"])}),
    "fast": (Fast, {"iou": thresholds}),
    "matrix": (Matrix, {"decay": decays, "sigma": sigmas}),
    "cluster": (Cluster, {"iou": thresholds, "rounds": rounds, "weighted": st.booleans()}),
    "penalty": (
        Cluster,
        {"rounds": rounds, "sigma": sigmas, "distance": st.booleans(), "weighted": st.booleans()},
    ),
    "nearest": (Nearest, {"iou": thresholds, "k": st.sampled_from([1, 2, 5, 16, 100])}),
}


def draw_method(data, name):
    kind, fields = FIELDS[name]
    return kind(**data.draw(st.fixed_dictionaries(fields)), **data.draw(overlaps))


def on_a_grid(rng, count):
    """Small whole numbers: many exact ties with the threshold, copies, and boxes without area."""
    corner = rng.integers(-3, 3 + int(count**0.5), (count, 2))
    return np.hstack([corner, corner + rng.integers(0, 6, (count, 2))])


@st.composite
def scenes(draw, counts=(0, 1, 2, 15, 16, 17, 49, 130, 257, 500), ties=True):
    count, seed = draw(st.sampled_from(counts)), draw(st.integers(0, 2**16))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    layout = draw(st.sampled_from([*LAYOUTS, "grid", "grid", "map"]))
    rng = np.random.default_rng(seed)
    boxes, scores = scene(layout if layout in LAYOUTS else "clustered", count, seed, dtype)
    if layout == "grid":
        boxes = on_a_grid(rng, count).astype(dtype)
    if layout == "map":
        boxes = boxes / 8 + dtype(5e6)
    if not ties:
        return boxes, rng.uniform(0.01, 1, count)
    return boxes, scores.round(1) if draw(st.booleans()) else scores


@st.composite
def calls(draw, **options):
    """Boxes, scores and keywords."""
    boxes, scores = draw(scenes(**options))
    rng, count = np.random.default_rng(len(boxes)), len(boxes)
    keywords = {
        "labels": st.sampled_from([3, 40]).map(lambda most: rng.integers(-1, most, count)),
        "images": st.sampled_from([2, 9]).map(lambda most: rng.integers(0, most, count) * 1000),
        "min_score": st.sampled_from([0.05, 0.3]),
        "limit": st.sampled_from([0, 1, 7]),
    }
    return boxes, scores, draw(st.fixed_dictionaries({}, optional=keywords))


def yolov5_head(images=2, anchors=300, classes=5, extra=0, seed=0):
    rng = np.random.default_rng(seed)
    boxes = np.stack(
        [from_xyxy(scene("clustered", anchors, seed + at)[0], "cxcywh") for at in range(images)]
    )
    scores = rng.random((images, anchors, 1 + classes)) ** 2
    return np.concatenate([boxes, scores, rng.normal(size=(images, anchors, extra))], 2, dtype="f4")


def estimates(count):
    rng = np.random.default_rng(count)
    return {"density": rng.uniform(0, 0.8, count), "nearby": rng.normal(0, 0.15, (count, 4))}
