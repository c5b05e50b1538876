"""Seeded layouts of boxes, for the benchmarks and the tests alike."""

import numpy as np


def _boxes(centres, sizes):
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def around(rng, count, centres, sizes):
    """Jittered boxes, dealt evenly and in random order to some objects."""
    owner = rng.permutation(count) % len(centres)
    centres, sizes = centres[owner], sizes[owner]
    shift, stretch = rng.normal(0, 0.08, (2, count, 2))
    return _boxes(centres + shift * sizes, sizes * np.exp(stretch))


def _objects(rng, count):
    """One object for each ten boxes, about 40 px wide, and one to every 80×80 px."""
    objects = max(1, count // 10)
    centres = rng.uniform(0, 80 * objects**0.5, (objects, 2))
    return centres, 40 * np.exp(rng.normal(0, 0.2, (objects, 2)))


def clustered(rng, count):
    return around(rng, count, *_objects(rng, count))


def scattered(rng, count):
    """Lone boxes: nearly all are kept."""
    return _boxes(rng.uniform(0, 80 * count**0.5, (count, 2)), rng.uniform(20, 60, (count, 2)))


def mixed_sizes(rng, count):
    """Lone boxes from 2 to 2,000 px, in the area of the clustered scene."""
    sizes = 2 * 10 ** rng.uniform(0, 3, (count, 1)) * rng.uniform(0.8, 1.25, (count, 2))
    return _boxes(rng.uniform(0, 80 * (count / 10) ** 0.5, (count, 2)), sizes)


def thin(rng, count):
    """Lone boxes of about 1,000×4 px, half of them upright."""
    sizes = np.where(rng.random((count, 1)) < 0.5, [1000, 4], [4, 1000])
    sizes = sizes * rng.uniform(0.5, 1.5, (count, 2))
    return _boxes(rng.uniform(0, 80 * (count / 10) ** 0.5, (count, 2)), sizes)


def islands(rng, count):
    centres, sizes = _objects(rng, count)
    places = rng.uniform(-4e6, 4e6, (16, 2))
    return around(rng, count, centres / 4 + rng.choice(places, len(centres)), sizes)


def stray(rng, count):
    boxes = clustered(rng, count)
    boxes[count // 2 :][:1] = 1e9, 1e9, 1e9 + 1024, 1e9 + 1024
    return boxes


def pile(rng, count):
    return around(rng, count, np.array([[100.0, 100.0]]), np.array([[40.0, 40.0]]))


def row(rng, count):
    """A chain: each box overlaps the next by an IoU of 0.6."""
    left = 10.0 * rng.permutation(count)
    return np.column_stack([left, np.zeros(count), left + 40, np.full(count, 40)])


def identical(rng, count):
    return np.tile([10.0, 10.0, 50.0, 50.0], (count, 1))


LAYOUTS = {
    layout.__name__: layout
    for layout in (clustered, scattered, mixed_sizes, thin, islands, stray, pile, row, identical)
}


def scene(layout, count, seed=0, dtype=np.float32):
    """Boxes in a layout, and scores without ties."""
    rng = np.random.default_rng(seed)
    boxes = LAYOUTS[layout](rng, count).astype(dtype)
    return boxes, ((rng.permutation(count) + 1) / (count + 1)).astype(dtype)


def clustered_images(count):
    """Several in turn, or the CPU would learn the branches of a small one by heart."""
    return [(*scene("clustered", count, seed), None) for seed in range(max(1, 30_000 // count))]


def images_of(found):
    """Detections as a list of each image's boxes, scores and labels."""
    images = (found[found.images == image] for image in dict.fromkeys(found.images.tolist()))
    return [
        (
            one.boxes.copy(),
            one.scores.copy(),
            None if one.labels is None else one.labels.astype(np.int64),
        )
        for one in images
    ]
