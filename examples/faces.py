"""A sliding-window face detector's raw windows, at a threshold too low, right and too high.

    python examples/faces.py faces.png

It needs scikit-image and matplotlib. scikit-image ships both the detector's training faces and the
photograph: NASA's portrait of the astronaut Eileen Collins. Two crops of it stand side by side, as
two people close together would.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.lib.stride_tricks import sliding_window_view
from skimage import color, data, transform

import nonmax

SIDE = 25  # of the training faces


def normalised(patches):
    patches = patches - patches.mean(axis=(-2, -1), keepdims=True)
    return patches / (np.linalg.norm(patches, axis=(-2, -1), keepdims=True) + 0.2)


def detect(picture, template):
    """Every window, at several sizes, with its correlation to the mean face."""
    boxes, scores = [], []
    for size in (88, 96, 104, 112, 120):
        small = transform.rescale(color.rgb2gray(picture), SIDE / size, anti_aliasing=True)
        likeness = (normalised(sliding_window_view(small, (SIDE, SIDE))) * template).sum(
            axis=(-2, -1)
        )
        y, x = np.indices(likeness.shape).reshape(2, -1) * size / SIDE
        boxes.append(np.column_stack([x, y, x + size, y + size]))
        scores.append(likeness.ravel())
    return np.vstack(boxes), np.concatenate(scores)


def main(output):
    portrait = data.astronaut()[10:230]
    picture = np.hstack([portrait[:, 120:268], portrait[:, 180:330]])
    boxes, scores = detect(picture, normalised(normalised(data.lfw_subset()[:100]).mean(axis=0)))
    cut = 0.75 * scores.max()

    panels = {
        "raw windows": 1.0,
        "iou=0: too low": 0.0,
        "iou=0.3: right": 0.3,
        "iou=0.85: too high": 0.85,
    }
    figure = Figure((12, 2.6), layout="constrained")
    for axes, (title, iou) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        keep = nonmax.nms(boxes, scores, iou, min_score=cut)
        print(f"{title}: {len(keep)}")
        axes.imshow(picture)
        for x1, y1, x2, y2 in boxes[keep]:
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="lime"))
        axes.set_title(f"{title} ({len(keep)})")
        axes.axis("off")
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "faces.png")
