"""The result of scoring, and the arithmetic of its curves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nonmax.types import Floats, Rows

METRICS = ("ap", "ap50", "recall", "miss_rate")


class Curve(NamedTuple):
    x: Floats
    y: Floats


class Ranking(NamedTuple):
    """The detections that count towards one curve, best first."""

    hits: NDArray[np.bool_]
    images: Rows
    objects: Rows  # the image of each true object that counts


class Matches(NamedTuple):
    """Who found what: enough to score any resampling of the images."""

    found: NDArray[np.bool_]  # by true box, at IoU 0.5
    counted: NDArray[np.bool_]  # by true box: not ignored
    pooled: Ranking  # all labels together, at IoU 0.5
    resample: Callable[[str, Rows, Floats], Floats]  # a metric for each weighting: see `Tally`


@dataclass(frozen=True)
class Evaluation:
    """Scores as fractions, with the terms on which they were made."""

    ap: float  # COCO: the mean over IoU 0.5 to 0.95. The others match at 0.5 only.
    ap50: float
    recall: float
    miss_rate: float | None  # MR⁻², where lower is better; COCO has none
    protocol: str
    subset: str | None
    clipped: bool
    images: int
    matches: Callable[[], Matches] = field(repr=False, compare=False)

    @property
    def precision_curve(self) -> Curve:
        """Recall and precision after each detection, at IoU 0.5, with all labels together."""
        hits, _, objects = self.matches().pooled
        return Curve(np.cumsum(hits) / len(objects), np.cumsum(hits) / np.arange(1, len(hits) + 1))

    @property
    def miss_rate_curve(self) -> Curve:
        """False positives an image and the miss rate, likewise."""
        return Curve(
            np.cumsum(~self.matches().pooled.hits) / self.images, 1 - self.precision_curve.x
        )

    def terms(self) -> str:
        subset = f", subset {self.subset}" if self.subset else ""
        return f"protocol {self.protocol}{subset}, boxes {'' if self.clipped else 'not '}clipped"

    def to_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in (*METRICS, "protocol", "subset", "clipped", "images")
        }


class Tally(NamedTuple):
    """Running counts at each hit of a ranking, under several weightings of the images.

    Images lie in blocks, and `weights[block, weighting]` says how often each is drawn. The arrays
    are [hits, weightings], and `objects` is [weightings].
    """

    gains: Floats  # what the hit weighs
    hits: Floats  # with it
    mistakes: Floats  # before it
    objects: Floats

    @staticmethod
    def of(ranking: Ranking, block_of: Rows, weights: Floats) -> "Tally":
        blocks, count = block_of[ranking.images], int(ranking.hits.sum())
        cells = (np.cumsum(ranking.hits) * len(weights) + blocks)[~ranking.hits]
        between = np.bincount(cells, minlength=(count + 1) * len(weights)).reshape(count + 1, -1)
        gains = weights[blocks[ranking.hits]]
        objects = np.bincount(block_of[ranking.objects], minlength=len(weights)) @ weights
        return Tally(gains, gains.cumsum(0), between[:-1].cumsum(0) @ weights, objects)

    def recall(self, hits: Floats) -> Floats:
        """NaN for a weighting that has no objects."""
        return hits / np.where(self.objects > 0, self.objects, np.nan)

    def precision(self, hits: Floats) -> Floats:
        return hits / np.maximum(hits + self.mistakes, 1)
