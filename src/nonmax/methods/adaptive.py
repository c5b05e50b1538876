from dataclasses import dataclass

import numpy as np

from nonmax.geometry.overlap import exclusive
from nonmax.methods.base import Thresholded
from nonmax.methods.removal import swept
from nonmax.types import Candidates, Outcome


@dataclass(frozen=True, repr=False)
class Adaptive(Thresholded):
    """Greedy, in which a kept box's threshold is `iou` or its `density`, whichever is higher.

    Liu, Huang and Wang, "Adaptive NMS: Refining Pedestrian Detection in a Crowd", CVPR 2019.
    """

    @property
    def needs(self) -> tuple[str, ...]:
        return ("density",)

    def apply(self, candidates: Candidates) -> Outcome:
        raised = np.clip(candidates.columns["density"], self.iou, 2)  # no overlap reaches 2
        own = exclusive(raised, self.inclusive, candidates.boxes.dtype)
        return swept(candidates, self.measure, self.threshold(candidates), own)
