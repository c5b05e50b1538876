import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

from nonmax.engine.decay import Job, decay, drive
from nonmax.engine.rules import rule
from nonmax.errors import one_of, positive
from nonmax.jit import inline, kernel
from nonmax.jit.exponential import exp
from nonmax.jit.lanes import Lanes
from nonmax.jit.memory import Pointer
from nonmax.methods.base import Thresholded
from nonmax.types import Candidates, Outcome

DECAYS = ("gaussian", "linear")

_LEAST_FACTOR = sys.float_info.min


@dataclass(frozen=True, repr=False)
class Soft(Thresholded):
    """The best box lowers the scores of those that overlap it by o, over `iou`, and so on.

    The factor is exp(-o² / sigma), or 1 - o with `decay="linear"`. Little is removed unless the
    call has a `min_score`. The paper's linear form is `Soft(0.3, decay="linear")`.

    Bodla et al., "Soft-NMS: Improving Object Detection With One Line of Code", ICCV 2017.
    """

    iou: float = 0.0
    decay: str = "gaussian"
    sigma: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check("decay", one_of, DECAYS)
        self.check("sigma", positive)

    @property
    def multiplies_scores(self) -> bool:
        return True

    def apply(self, candidates: Candidates) -> Outcome:
        threshold, linear = self.threshold(candidates), self.decay == "linear"
        return decay(candidates, self.measure, threshold, _soft, linear, self.sigma)


@inline
def gaussian(square: float, sigma: float) -> float:
    """exp(-square / sigma), but never 0, which would remove a box."""
    return max(math.exp(-square / sigma), _LEAST_FACTOR)


@rule
class _Soft(NamedTuple):
    linear: bool
    sigma: float

    def factors(
        self, selected: int, waiting: Pointer, near: int, overlaps: Lanes, scratch: Pointer
    ) -> Lanes:
        return 1 - overlaps if self.linear else exp(overlaps * overlaps * (-1 / self.sigma))


@kernel
def _soft(job: Job, linear: bool, sigma: float) -> None:
    drive(job, _Soft(linear, sigma))
