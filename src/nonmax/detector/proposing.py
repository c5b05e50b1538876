"""The first stage: the region proposal network, with the density subnet beside it.

torchvision's own forgets a proposal's anchor, knows no ignored regions, and clips the boxes of
people whom the picture's edge cuts off. So this one is put together from its parts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RPNHead

from nonmax.api.functions import nms
from nonmax.detector.density import DensitySubnet, density_loss, density_targets
from nonmax.detector.hallucinator import UNSCALED
from nonmax.detector.recipes import Recipe
from nonmax.detector.sampling import Target, box_loss, sample

_ANCHOR_SIZES = ((32,), (64,), (128,), (256,), (512,))  # one for each level
_MATCHER = Matcher(0.7, 0.3, allow_low_quality_matches=True)
_SAMPLED_ANCHORS = 256
_PROPOSAL_IOU = 0.7


class Anchors(NamedTuple):
    """The anchors of all levels, and what is predicted for them in each picture."""

    boxes: Tensor  # [N, 4]
    counts: list[int]  # by level
    objectness: Tensor  # [B, N]
    offsets: Tensor  # [B, N, 4]
    density: Tensor | None  # [B, N]


class Proposals(NamedTuple):
    boxes: Tensor
    density: Tensor | None


class Proposer(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.count, shapes = recipe.proposals, len(recipe.ratios)
        self.generator = AnchorGenerator(_ANCHOR_SIZES, (recipe.ratios,) * len(_ANCHOR_SIZES))
        self.head = RPNHead(recipe.channels, shapes)
        self.subnet = DensitySubnet(recipe.channels, shapes) if recipe.has("density") else None

    def forward(self, pixels: Tensor, levels: list[Tensor]) -> Anchors:
        objectness, offsets = self.head(levels)
        density = None
        if self.subnet is not None:
            density = _by_anchor(list(map(self.subnet, levels, objectness, offsets)), 1)[..., 0]
        # The generator takes the maps' type, and half precision would round the anchors' places.
        maps = [level.detach().float() for level in objectness]
        [boxes] = self.generator(ImageList(pixels, [pixels.shape[-2:]]), maps)
        counts = [level[0].numel() for level in maps]
        return Anchors(
            boxes, counts, _by_anchor(objectness, 1)[..., 0], _by_anchor(offsets, 4), density
        )

    @torch.no_grad()
    def propose(self, anchors: Anchors) -> list[Proposals]:
        """For each picture, the best that Greedy leaves within each level."""
        count = self.count * (2 if self.training else 1)
        best, start = [], 0
        for scores in anchors.objectness.split(anchors.counts, dim=1):
            best.append(start + scores.topk(min(count, scores.shape[1])).indices)
            start += scores.shape[1]
        rows = torch.cat(best, dim=1)
        levels = torch.cat([torch.full(part.shape, level) for level, part in enumerate(best)], 1)
        offsets = anchors.offsets.take_along_dim(rows[..., None], dim=1)
        boxes = UNSCALED.decode_single(offsets.flatten(0, 1), anchors.boxes[rows.flatten()])
        boxes, scores = boxes.view_as(offsets), anchors.objectness.gather(1, rows)
        kept = nms(boxes, scores, _PROPOSAL_IOU, labels=levels, limit=count, invalid="drop")
        density = None if anchors.density is None else anchors.density.gather(1, rows).clamp(0, 1)
        return [
            Proposals(boxes[picture, own], None if density is None else density[picture, own])
            for picture, own in enumerate(kept)
        ]


def anchor_losses(anchors: Anchors, targets: Sequence[Target]) -> dict[str, Tensor]:
    parts = []
    for picture, target in enumerate(targets):
        own = sample(anchors.boxes, target, _MATCHER, _SAMPLED_ANCHORS)
        start = picture * len(anchors.boxes)
        density = density_targets(target.boxes, target.classes)[own.objects]
        parts.append(
            (start + own.positives, start + own.negatives, target.boxes[own.objects], density)
        )
    positives, negatives, true_boxes, density = map(torch.cat, zip(*parts, strict=True))

    logits = anchors.objectness.flatten()[torch.cat([positives, negatives])]
    wanted = (torch.arange(len(logits), device=logits.device) < len(positives)).float()
    offsets = UNSCALED.encode_single(true_boxes, anchors.boxes[positives % len(anchors.boxes)])
    objectness = binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    losses = {
        "objectness": objectness / max(len(logits), 1),
        "proposal": box_loss(anchors.offsets.flatten(0, 1)[positives], offsets, len(logits)),
    }
    if anchors.density is not None:
        losses["subnet"] = density_loss(anchors.density.flatten()[positives], density)
    return losses


def _by_anchor(maps: Sequence[Tensor], values: int) -> Tensor:
    """From [B, A × values, H, W] for each level to [B, N, values], in the generator's order."""
    return torch.cat([m.permute(0, 2, 3, 1).reshape(len(m), -1, values) for m in maps], 1).float()
