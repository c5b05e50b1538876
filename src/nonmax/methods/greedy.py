from dataclasses import dataclass

from nonmax.methods.base import Thresholded
from nonmax.methods.removal import swept
from nonmax.types import Candidates, Outcome


@dataclass(frozen=True, repr=False)
class Greedy(Thresholded):
    """The classic: the best box removes each box that overlaps it by over `iou`, and so on."""

    def apply(self, candidates: Candidates) -> Outcome:
        return swept(candidates, self.measure, self.threshold(candidates))
