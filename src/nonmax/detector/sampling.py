"""Choosing the anchors and proposals that a picture teaches with."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, Matcher
from torchvision.ops import box_area, box_iou


class Target(NamedTuple):
    """What is in one picture. Boxes are xyxy, and have an area."""

    boxes: Tensor
    classes: Tensor  # from 1; 0 is the background
    ignored: Tensor  # regions


class Sample(NamedTuple):
    positives: Tensor
    objects: Tensor  # the true box of each positive
    negatives: Tensor


def sample(boxes: Tensor, target: Target, matcher: Matcher, count: int) -> Sample:
    """Up to `count` of the boxes, at most half of them positive.

    A box that lies mostly in an ignored region is no negative, as it is no mistake in scoring.
    """
    matches = torch.full_like(boxes[:, 0], matcher.BELOW_LOW_THRESHOLD, dtype=torch.int64)
    if len(target.boxes):
        matches = matcher(box_iou(target.boxes, boxes))
    background = (matches == matcher.BELOW_LOW_THRESHOLD) & ~_mostly_in(boxes, target.ignored)
    kinds = torch.where(matches >= 0, 1, torch.where(background, 0, -1))
    [positive], [negative] = BalancedPositiveNegativeSampler(count, 0.5)([kinds])
    positives = positive.nonzero()[:, 0]
    return Sample(positives, matches[positives], negative.nonzero()[:, 0])


def box_loss(predicted: Tensor, target: Tensor, sampled: int) -> Tensor:
    """Faster R-CNN's loss for the offsets of the positives among `sampled` boxes."""
    return smooth_l1_loss(predicted, target, reduction="sum", beta=1 / 9) / max(sampled, 1)


def _mostly_in(boxes: Tensor, regions: Tensor) -> Tensor:
    near = torch.maximum(boxes[:, None, :2], regions[:, :2])
    far = torch.minimum(boxes[:, None, 2:], regions[:, 2:])
    shared = (far - near).clamp(min=0).prod(2)
    return (2 * shared > box_area(boxes)[:, None]).any(1)
