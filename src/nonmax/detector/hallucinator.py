"""The Nearby Object Hallucinator.

Zhou et al., "NOH-NMS: Improving Pedestrian Detection by Nearby Objects Hallucination", ACM MM 2020.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import box_iou

from nonmax.detector.density import density_loss

SCALED, UNSCALED = BoxCoder((10.0, 10.0, 5.0, 5.0)), BoxCoder((1.0, 1.0, 1.0, 1.0))

_DENSE = 0.4  # offsets are learned only for a neighbour that overlaps more


class Nearby(NamedTuple):
    """For each proposal, the object that overlaps it second most."""

    density: Tensor  # [N]: their IoU
    offsets: Tensor  # [N, 4]: from the proposal to that object, times (10, 10, 5, 5)

    def relative_to(self, boxes: Tensor, proposals: Tensor) -> Tensor:
        """The `nearby` that NOH needs, for the final boxes that came from these proposals."""
        return UNSCALED.encode_single(SCALED.decode_single(self.offsets, proposals), boxes)


class Hallucinator(nn.Module):
    """Predicts `Nearby` from each proposal's pooled features, which hold `inputs` numbers."""

    def __init__(self, inputs: int, hidden: int = 1024) -> None:
        super().__init__()
        self.layers = TwoMLPHead(inputs, hidden)
        self.density, self.offsets = nn.Linear(hidden, 1), nn.Linear(hidden, 4)

    def forward(self, pooled: Tensor) -> Nearby:
        hidden = self.layers(pooled)
        return Nearby(self.density(hidden).float().sigmoid()[:, 0], self.offsets(hidden).float())


def nearby_targets(proposals: Tensor, true_boxes: Tensor, labels: Tensor | None = None) -> Nearby:
    """With `labels`, the second true box has the label of the first. Without one, all is 0.

    >>> truth = torch.tensor([[0.0, 0, 4, 1], [1, 0, 5, 1]])
    >>> nearby_targets(truth[:1], truth)
    Nearby(density=tensor([0.6000]), offsets=tensor([[2.5000, 0.0000, 0.0000, 0.0000]]))
    """
    if len(true_boxes) < 2:
        return Nearby(proposals.new_zeros(len(proposals)), torch.zeros_like(proposals))
    overlaps = box_iou(proposals, true_boxes)
    first = overlaps.argmax(1, keepdim=True)
    if labels is not None:
        overlaps *= labels[first] == labels
    density, second = overlaps.scatter(1, first, 0).max(1)
    offsets = SCALED.encode_single(true_boxes[second], proposals)
    return Nearby(density, offsets.where(density[:, None] > 0, 0))


def nearby_losses(predicted: Nearby, target: Nearby, sampled: int) -> tuple[Tensor, Tensor]:
    """The losses of the density and of the offsets, for the foreground proposals.

    Like Faster R-CNN's box loss, the second is divided by `sampled`, which counts the background.
    """
    dense = target.density > _DENSE
    offsets = smooth_l1_loss(predicted.offsets[dense], target.offsets[dense], reduction="sum")
    return density_loss(predicted.density, target.density, beta=0.02), offsets / max(sampled, 1)
