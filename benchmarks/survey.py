"""Each method and shape through each interface, on layouts and thresholds used nowhere else."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import powerboxes
import supervision
import torch
from ultralytics.utils.nms import non_max_suppression

import nonmax
from benchmarks import methods, peers, shapes
from benchmarks.costs import process_time
from benchmarks.scenes import around
from benchmarks.timing import best_times, heading, line, microseconds, times_an_image
from nonmax import NOH, Adaptive, Cluster, Fast, Greedy, Matrix, Merge, Nearest, Soft, dropin
from nonmax.geometry.formats import from_xyxy

COUNTS = 30, 1000, 1_000_000
INTERFACES = "NumPy", "torch", "drop-in"
QUADRATIC = 20_000  # the most boxes for a peer that compares all pairs

SCRIPT = """
import sys, polars, powerboxes
table = polars.read_parquet(sys.argv[1])
boxes, scores = table.drop("score").to_numpy(order="c").astype("f8"), table["score"].to_numpy()
table[powerboxes.rtree_nms(boxes, scores.astype("f8"), 0.65, 0.0)].write_parquet(sys.argv[2])
"""


def street(rng, count):
    """People in perspective, thirty candidates each."""
    people = max(1, count // 30)
    heights = 20 * 12 ** rng.random(people) ** 2
    centres = np.column_stack([rng.uniform(0, 40 * people, people), 3 * heights])
    return around(rng, count, centres, heights[:, None] * [0.4, 1])


def page(rng, count):
    """Words on lines, three candidates each."""
    widths = rng.uniform(20, 160, max(1, count // 3))
    rows, places = np.divmod(np.cumsum(widths + 8) - widths / 2, 1500)
    sizes = np.column_stack([widths, np.full_like(widths, 16)])
    return around(rng, count, np.column_stack([places, 22 * rows]), sizes)


def lattice(rng, count):
    """Every window of a sliding-window detector, at three scales."""
    level, place = np.divmod(rng.permutation(count), -(-count // 3))
    corner = 8.0 * np.column_stack(np.divmod(place, int((count / 3) ** 0.5) + 1))
    return np.hstack([corner, corner + np.array([32, 64])]) * 1.3 ** level[:, None]


SETTINGS = {street: 0.65, page: 0.2, lattice: 0.4}  # each layout's threshold


def _images(layout, count):
    rngs = map(np.random.default_rng, range(max(1, 3000 // count)))
    return [
        (layout(rng, count).astype("f4"), rng.permutation(count).astype("f4") / count + 1e-3, None)
        for rng in rngs
    ]


def _line(name, images, makers):
    """Prints our interfaces beside the fastest peer. Returns by how many seconds it leads one."""
    seconds = 0.8 if name.endswith(f"{COUNTS[-1]:,}") else 0.1
    times = times_an_image(images, makers, seconds=seconds, rounds=2)
    ours = {who: times.pop(who) for who in INTERFACES if who in times}
    peer = min(times, key=times.get, default=None)
    cells = [microseconds(ours.get(who)) for who in INTERFACES]
    if peer is None:
        return line(name, *cells, "", "") or 0
    slowest = max(ours.values())
    line(name, *cells, f"{microseconds(times[peer])} ({peer})", f"{times[peer] / slowest:,.1f}")
    return slowest - times[peer]


def _through_arrays(function, **keywords):
    def make(convert, boxes, scores, _):
        given = {k: convert(v(len(scores))) if callable(v) else v for k, v in keywords.items()}
        return partial(function, convert(boxes), convert(scores), **given)

    return {"NumPy": partial(make, np.asarray), "torch": partial(make, torch.from_numpy)}


def _makers(method, count):
    """Our interfaces and the peers, for a method."""
    if type(method) is Greedy:
        makers = _through_arrays(nonmax.nms, iou=method.iou)
        makers["drop-in"] = partial(peers.with_opencv, iou=method.iou, library=dropin.opencv)
        rivals = (entry for entry in peers.PEERS.items() if count <= entry[1][1])
        return makers | {name: partial(make, iou=method.iou) for name, (make, _) in rivals}
    estimates = {"density": lambda n: np.full(n, 0.5), "nearby": lambda n: np.full((n, 4), 0.1)}
    keywords = {name: estimates[name] for name in method.needs}
    makers = _through_arrays(nonmax.suppress, method=method, min_score=0.05, **keywords)
    if type(method) is Soft:
        makers["drop-in"] = methods.with_opencv(method, 0.05, dropin.opencv)
        makers |= {"OpenCV": methods.with_opencv(method, 0.05)} if count <= QUADRATIC else {}
    elif type(method) in (Fast, Matrix, Cluster) and count <= 1000:
        makers["torch matrix"] = methods.in_matrix_form(method, 0.05)
    return makers


def _boxes():
    for layout, iou in SETTINGS.items():
        kinds = Greedy, Soft, Adaptive, NOH, Merge, Fast, Cluster, Nearest
        for count in COUNTS:
            images = _images(layout, count)
            for method in [*(kind(iou / 2 if kind is Soft else iou) for kind in kinds), Matrix()]:
                name = f"`{method}`; {layout.__name__}, {count:,}"
                yield _line(name, images, _makers(method, count))


def _shapes(iou=0.3):
    for count in COUNTS:
        images = [(*shapes.turned(*image[:2]), None) for image in _images(page, count)]
        makers = _through_arrays(nonmax.nms, iou=iou, format="cxcywhr")
        for who, library in {"drop-in": dropin.opencv, "OpenCV": cv2.dnn}.items():
            if count <= QUADRATIC or who == "drop-in":
                makers[who] = lambda b, s, _, library=library: partial(
                    library.NMSBoxesRotated, shapes.rectangles(b), s, 0, iou
                )
        for function in (powerboxes.rotated_nms, powerboxes.rtree_rotated_nms):
            if count <= QUADRATIC:  # its R-tree panics on the largest scene
                makers[f"powerboxes {function.__name__}"] = lambda b, s, _, function=function: (
                    partial(function, shapes.in_degrees(b), s, iou, 0.0)
                )
        yield _line(f"Rotated boxes; page, {count:,}", images, makers)
    for count in COUNTS:
        images = [(*shapes.blobs(count, 7, "mixed_sizes", 12), None)]
        makers = _through_arrays(nonmax.nms, iou=iou, format="polygon")
        yield _line(f"Polygons of 12 points; {count:,}", images, makers)
    for count in COUNTS[:2]:
        makers = _through_arrays(nonmax.nms, iou=iou, format="mask")
        makers["supervision"] = lambda masks, scores, _: partial(
            supervision.Detections(supervision.mask_to_xyxy(masks), masks, scores).with_nms,
            iou,
            class_agnostic=True,
            overlap_on="mask",
        )
        images = [(*shapes.ellipses(count, 160, (8, 60), 7), None)]
        yield _line(f"Masks of 160×160; {count:,}", images, makers)


def _heads(iou=0.65):
    """Heads of 8,400 anchors and 20 classes, in which so many anchors are candidates."""
    for count in COUNTS:
        batch = -(-count // 8000)
        head = np.zeros((batch, 8400, 24), np.float32)
        for image, (boxes, scores, _) in zip(
            head, _images(street, count // batch) * batch, strict=False
        ):
            anchors = np.random.default_rng(0).permutation(8400)[: len(scores)]
            image[anchors, :4] = from_xyxy(boxes, "cxcywh")
            image[anchors, 4 + anchors % 3] = 0.4 + scores / 2
        keywords = {"layout": "yolov8", "classes": 20, "min_score": 0.3, "limit": 300}
        ours = partial(nonmax.suppress_head, method=Greedy(iou), **keywords)
        theirs = {"conf_thres": 0.3, "iou_thres": iou, "max_time_img": 99}
        makers = {
            "NumPy": lambda head, ours=ours: partial(ours, head.numpy()),
            "torch": lambda head, ours=ours: partial(ours, head),
            "drop-in": lambda head, k=theirs: partial(
                dropin.ultralytics.non_max_suppression, head, **k
            ),
            "Ultralytics": lambda head, k=theirs: partial(non_max_suppression, head, **k),
        }
        images = [[torch.from_numpy(head.transpose(0, 2, 1).copy())]]
        yield _line(f"YOLOv8 heads; street, {count:,}", images, makers)


def _command():
    heading("The command, start-up included: s", "Boxes", "`nonmax run`", "polars and powerboxes")
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.parquet"), Path(folder, "out.parquet")
        for count in COUNTS:
            boxes, scores, _ = _images(street, count)[0]
            table = pl.DataFrame(boxes, ["x1", "y1", "x2", "y2"], orient="row")
            table.with_columns(score=scores).write_parquet(source)
            commands = (
                ("-m", "nonmax", "run", source, "-o", output, "--iou", 0.65),
                ("-c", SCRIPT, source, output),
            )
            times = best_times({c: partial(process_time, folder, *c) for c in commands}, rounds=5)
            line(f"{count:,}", *(f"{seconds:.2f}" for seconds in times.values()))


def run():
    heading("Survey: µs", "Call and input", *INTERFACES, "Fastest peer", "Least lead")
    behind = max(0, *_boxes(), *_shapes(), *_heads())
    print(f"\nThe most that a peer is ahead: {microseconds(behind)} µs")
    _command()
