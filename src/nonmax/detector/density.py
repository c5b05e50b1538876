"""The density subnet.

Liu, Huang and Wang, "Adaptive NMS: Refining Pedestrian Detection in a Crowd", CVPR 2019.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, smooth_l1_loss
from torchvision.ops import box_iou


class DensitySubnet(nn.Module):
    """One density for each anchor, beside any head that gives each a score and four offsets."""

    def __init__(self, channels: int, anchors: int, width: int = 64) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(channels, width, 1)
        self.mix = nn.Conv2d(width + 5 * anchors, width, 3, padding=1)
        self.density = nn.Conv2d(width, anchors, 5, padding=2)

    def forward(self, features: Tensor, objectness: Tensor, offsets: Tensor) -> Tensor:
        """From maps of [B, channels, H, W], [B, A, H, W] and [B, 4A, H, W] to [B, A, H, W]."""
        joined = torch.cat([self.reduce(features).relu(), objectness, offsets], dim=1)
        return self.density(self.mix(joined).relu())


def density_targets(true_boxes: Tensor, labels: Tensor | None = None) -> Tensor:
    """Each true box's highest IoU with another; with `labels`, another of its own label.

    >>> density_targets(torch.tensor([[0.0, 0, 4, 1], [1, 0, 5, 1], [9, 0, 10, 1]]))
    tensor([0.6000, 0.6000, 0.0000])
    """
    overlaps = box_iou(true_boxes, true_boxes).fill_diagonal_(0)
    if labels is not None:
        overlaps *= labels[:, None] == labels
    return pad(overlaps, (0, 1)).amax(1)


def density_loss(predicted: Tensor, target: Tensor, beta: float = 1 / 9) -> Tensor:
    """The mean smooth L1, to be taken over positives only. It is 0 if there are none."""
    return smooth_l1_loss(predicted, target, reduction="sum", beta=beta) / max(len(target), 1)
