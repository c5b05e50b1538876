from dataclasses import dataclass

from nonmax.methods.base import Thresholded
from nonmax.methods.removal import culled
from nonmax.types import Candidates, Outcome


@dataclass(frozen=True, repr=False)
class Fast(Thresholded):
    """A box is removed if any higher-ranked box, kept or not, overlaps it by over `iou`.

    Bolya et al., "YOLACT: Real-time Instance Segmentation", ICCV 2019.
    """

    def apply(self, candidates: Candidates) -> Outcome:
        return culled(candidates, self.measure, self.threshold(candidates), candidates.order)
