"""`nonmax warmup`."""

import itertools
import time

import numpy as np

import nonmax
from nonmax.methods import METHODS
from nonmax.scoring.progress import tracked


def warmup() -> None:
    """Compile every kernel into the disk cache ahead of time, as for a container image."""
    start = time.perf_counter()
    candidates, truth = nonmax.simulate(images=2)
    methods = [kind() for kind in METHODS.values()] + [nonmax.Cluster(sigma=0.2)]
    types = list(itertools.product([np.float32, np.float64], repeat=2))
    for method, (box_type, score_type) in tracked(
        list(itertools.product(methods, types)), "Compiling"
    ):
        boxes, scores = candidates.boxes.astype(box_type), candidates.scores.astype(score_type)
        candidates.with_columns(boxes=boxes, scores=scores).explain(method)
        nonmax.nms(boxes, scores)
        nonmax.nms(boxes, scores, format="xywh")
    nonmax.evaluate(candidates, truth)
    print(f"The kernels are ready ({time.perf_counter() - start:.1f} s).")
