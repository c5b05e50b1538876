"""Drawn crowds, as pictures with their truth: `python -m benchmarks.crowds FOLDER`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

import nonmax

_ASPECT = 0.41
_LEAST_VISIBLE = 0.15  # whoever shows less is ignored
_FINE = 2  # scenes are drawn so much larger, for smooth edges


class Street(NamedTuple):
    size: tuple[int, int] = (512, 384)
    groups: tuple[int, int] = (6, 18)  # the fewest and the most
    heights: tuple[int, int] = (50, 130)  # of people at the top and at the bottom
    company: float = 0.45  # the chance of one more person in a group
    clutter: int = 40  # shapes that are no people
    noise: float = 8


STREET = Street()


def write_crowds(folder, name, count, seed, street=STREET, mapper=map):
    """Writes the pictures to `folder/name/` and their truth to `folder/name.odgt`."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    paths = [folder / name / f"{name}-{number:05}.jpg" for number in range(count)]
    seeds = [(seed, number) for number in range(count)]
    boxes, visible = zip(*mapper(partial(_write_scene, street), paths, seeds), strict=True)
    ids = [path.stem for path in paths]
    truth = nonmax.Truth(
        np.vstack(boxes),
        images=np.repeat(ids, list(map(len, boxes))),
        ignore=np.concatenate(visible) < _LEAST_VISIBLE,
        image_ids=ids,
        protocol="crowdhuman",
    )
    nonmax.write(truth, folder / f"{name}.odgt")
    return truth


def _write_scene(street, path, seed):
    """Returns the people's whole boxes, and the share of each person that shows."""
    rng, size = np.random.default_rng(seed), np.multiply(street.size, _FINE)
    picture = Image.fromarray(rng.integers(70, 190, (3, 4, 3), np.uint8)).resize(size.tolist())
    owners = Image.new("L", picture.size)
    pen, owner_pen = ImageDraw.Draw(picture), ImageDraw.Draw(owners)
    for _ in range(street.clutter):
        start = rng.uniform(0, size)
        stroke = start, start + rng.normal(0, (20, 45)), rng.uniform(3, 36)
        _stroke(pen, *stroke, _colour(rng))
    boxes, areas = _people(rng, street), []
    for number, box in enumerate(boxes * _FINE, 1):
        for *stroke, colour in _figure(rng, box):
            _stroke(pen, *stroke, colour)
            _stroke(owner_pen, *stroke, number)
        areas.append(owners.histogram()[number])
    picture = picture.reduce(_FINE).filter(ImageFilter.GaussianBlur(rng.uniform(0, 1)))
    pixels = np.asarray(picture) + rng.normal(0, street.noise, (*street.size[::-1], 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=85)
    return boxes, np.array(owners.histogram()[1 : len(boxes) + 1]) / np.maximum(areas, 1)


def _people(rng, street):
    """Boxes from back to front, in groups that stand shoulder to shoulder."""
    boxes = []
    for _ in range(rng.integers(*street.groups, endpoint=True)):
        place = rng.uniform(0.05, 0.95, 2)
        usual, centre = np.interp(place[1], (0, 1), street.heights), place * street.size
        side = rng.choice([-1, 1])
        for _ in range(min(rng.geometric(1 - street.company), 4)):
            half = usual * rng.lognormal(0, 0.07) * np.array([_ASPECT, 1]) / 2
            boxes.append([*(centre - half), *(centre + half)])
            centre = centre + usual * np.array(
                [side * _ASPECT * rng.uniform(0.2, 0.9), rng.normal(0, 0.07)]
            )
            centre = centre.clip(0, street.size)
    return np.array(sorted(boxes, key=lambda box: box[3])).round(1)


def _figure(rng, box):
    """Strokes as (start, end, width, colour): legs, arms, trunk, hair and face."""
    height, top = box[3] - box[1], np.array([(box[0] + box[2]) / 2, box[1]])
    trousers, shirt, hair = _colour(rng, 0.6), _colour(rng), _colour(rng, 0.4)
    skin = tuple(
        int(rng.uniform(0.95, 1.05) * v) for v in rng.uniform(0.4, 1) * np.array([235, 190, 160])
    )
    lean, strokes = rng.normal(0, 0.015), []
    for side in (-1, 1):
        foot, hand = side * rng.uniform(0.02, 0.15), side * rng.uniform(0.1, 0.175)
        strokes.append(((side * 0.045, 0.52), (foot, 0.96), 0.08, trousers))
        strokes.append(((side * 0.09 + lean, 0.2), (hand, rng.uniform(0.4, 0.52)), 0.055, shirt))
    strokes.append(((lean, 0.24), (0, 0.46), rng.uniform(0.17, 0.23), shirt))
    strokes.append(((lean, 0.06), (lean, 0.07), 0.12, hair))
    strokes.append(((lean, 0.08), (lean, 0.1), 0.095, skin if rng.random() < 0.7 else hair))
    return [
        (top + height * np.array(start), top + height * np.array(end), height * width, colour)
        for start, end, width, colour in strokes
    ]


def _colour(rng, brightest=1.0):
    """Mostly dull, as clothes are, so that neighbours often look alike."""
    return tuple(
        (brightest * (rng.uniform(20, 210) + rng.normal(0, 30, 3)))
        .clip(0, 255)
        .astype(int)
        .tolist()
    )


def _stroke(pen, start, end, width, colour):
    pen.line([*start, *end], colour, round(width))
    for point in (start, end):
        pen.ellipse([*(point - width / 2), *(point + width / 2)], colour)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--counts", type=int, nargs=3, default=(4000, 300, 500), help="of train, fit and test"
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for seed, name in enumerate(("train", "fit", "test")):
            print(
                name,
                write_crowds(arguments.folder, name, arguments.counts[seed], seed, mapper=pool.map),
            )
