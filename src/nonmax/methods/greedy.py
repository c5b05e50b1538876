from dataclasses import dataclass

from nonmax.engine.sweep import sweep
from nonmax.methods.base import Thresholded
from nonmax.types import Candidates, Outcome


@dataclass(frozen=True, repr=False)
class Greedy(Thresholded):
    """The classic: the best box removes each box that overlaps it by over `iou`, and so on."""

    def apply(self, candidates: Candidates) -> Outcome:
        return Outcome(sweep(candidates, self.measure, self.threshold(candidates)))
