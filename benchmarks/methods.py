"""The other methods: beside OpenCV and their published matrix forms, and as they grow."""

from functools import partial

import cv2
import numpy as np
import torch
from torchvision.ops import box_iou

import nonmax
from benchmarks.scenes import clustered_images, scene
from benchmarks.timing import best_times, heading, line, microseconds, race
from nonmax import NOH, Adaptive, Cluster, Fast, Greedy, Matrix, Merge, Nearest, Soft
from nonmax.geometry.formats import from_xyxy

MIN_SCORE = 0.001


def _ours(method):
    return lambda boxes, scores, _: partial(
        nonmax.suppress, boxes, scores, method, min_score=MIN_SCORE
    )


def with_opencv(method, min_score=MIN_SCORE, library=cv2.dnn):
    def make(boxes, scores, _):
        sized, code = (
            from_xyxy(boxes.round(), "xywh").astype(np.int32),
            1 + (method.decay != "linear"),
        )
        return partial(library.softNMSBoxes, sized, scores, min_score, method.iou, 0, 0.5, code)

    return make


def in_matrix_form(method, min_score=MIN_SCORE):
    """As its paper computes it, in torch."""

    def run(boxes, scores):
        scores, order = scores.sort(descending=True)
        x = box_iou(boxes[order], boxes[order]).triu_(1)
        cover = x.amax(0)
        if isinstance(method, Matrix):
            factors = (torch.exp(-(x**2) / 0.5) / torch.exp(-(cover[:, None] ** 2) / 0.5)).amin(0)
            return order[scores * factors >= min_score]
        on, before = cover <= method.iou, None
        while isinstance(method, Cluster) and (before is None or not torch.equal(on, before)):
            on, before = (x * on[:, None]).amax(0) <= method.iou, on
        return order[on & (scores >= min_score)]

    return lambda boxes, scores, _: partial(run, torch.from_numpy(boxes), torch.from_numpy(scores))


def beside_peers(real_sets):
    heading("Other methods: µs an image", "Method, input and peer", "nonmax", "Peer", "Lead")
    inputs = {
        "clustered 1,000": clustered_images(1000),
        "clustered 10,000": clustered_images(10_000)[:1],
    }
    inputs |= {name: images for name, images in real_sets.items() if images[0][2] is None}
    for method in (Soft(), Soft(0.3, "linear")):
        for name, images in inputs.items():
            race(
                f"Soft, {method.decay}; {name}; OpenCV", images, _ours(method), with_opencv(method)
            )
    images = clustered_images(3000)[:3]
    for method in (Fast(), Matrix(), Cluster()):
        in_torch = in_matrix_form(method)
        assert set(in_torch(*images[0])().tolist()) == set(
            _ours(method)(*images[0])().indices.tolist()
        )
        race(
            f"{type(method).__name__}; clustered 3,000; matrix form in torch",
            images,
            _ours(method),
            in_torch,
        )


def on_a_million():
    heading("A million clustered boxes", "Method", "ms", "Times Greedy")
    rng, inputs = np.random.default_rng(0), scene("clustered", 10**6)
    keywords = {"density": rng.uniform(0, 0.6, 10**6), "nearby": rng.normal(0, 0.2, (10**6, 4))}
    methods = [Greedy(), Adaptive(), Soft(), Soft(0.3, "linear"), NOH(), Merge(), Fast(), Matrix()]
    methods += [Cluster(rounds=3), Cluster(sigma=0.2, distance=True, weighted=True), Nearest()]
    calls = {
        m: partial(nonmax.suppress, *inputs, m, min_score=MIN_SCORE, **keywords) for m in methods
    }
    calls["Soft, with limit=100"] = partial(calls[Soft()], limit=100)
    times = best_times(calls)
    for method, seconds in times.items():
        line(f"`{method}`", f"{seconds * 1e3:,.0f}", f"{seconds / times[Greedy()]:.1f}")


def nearest(real_sets):
    counts, indexes = (10**4, 10**5, 10**6), ("kdtree", "planes")
    heading(
        "Nearest on one pile: µs, and in brackets ns / (N log₂² N)",
        "Index",
        *(f"{n:,}" for n in counts),
    )
    for index in indexes:
        for iou in (0.5, 0.99):  # at 0.99 the nearest box seldom settles it, so all k are needed
            times = best_times(
                {n: _ours(Nearest(iou, index=index))(*scene("pile", n), None) for n in counts},
                rounds=2,
            )
            line(
                f"{index}, iou={iou}",
                *(
                    f"{microseconds(t)} ({t * 1e9 / n / np.log2(n) ** 2:.1f})"
                    for n, t in times.items()
                ),
            )
    if not real_sets:
        return
    methods = [Nearest(k=k, index=index) for index in indexes for k in (4, 16, 64)]
    heading(
        "Nearest: per cent of its boxes that Fast keeps too",
        "Input",
        *(f"{m.index}, k={m.k}" for m in methods),
    )
    for name, images in real_sets.items():
        fast, *kept = (
            sum(
                len(nonmax.suppress(boxes, scores, m, labels=labels).indices)
                for boxes, scores, labels in images
            )
            for m in (Fast(), *methods)
        )
        line(name, *(f"{100 * fast / count:.1f}" for count in kept))


def run(real_sets):
    beside_peers(real_sets)
    on_a_million()
    nearest(real_sets)
