"""`FasterRCNN`. Stored checkpoints depend on the names and the arithmetic of its parts."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torchvision.transforms.functional import normalize

from nonmax.detector.backbone import Backbone
from nonmax.detector.proposing import Anchors, Proposer, anchor_losses
from nonmax.detector.recipes import Recipe
from nonmax.detector.refining import Refiner
from nonmax.detector.sampling import Target

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet
_WIDEST_STRIDE = 64


class FasterRCNN(nn.Module):
    """Faster R-CNN with a feature pyramid, up to but without its final suppression.

    `labels` maps each class's label, in order, to its name. It is empty for one unnamed class.
    Pictures are uint8 tensors of [3, H, W], scaled already.
    """

    def __init__(self, recipe: Recipe, labels: Mapping[Any, str]) -> None:
        super().__init__()
        self.recipe, self.labels = recipe, dict(labels)
        self.backbone = Backbone(recipe.backbone, recipe.channels)
        self.proposer = Proposer(recipe)
        self.refiner = Refiner(recipe, len(labels) or 1)

    @property
    def gives(self) -> set[str]:
        """What its candidates have of the estimates that a method may need."""
        if self.recipe.has("nearby"):
            return {"density", "nearby"}
        return {"density"} if self.recipe.has("density") else set()

    def forward(self, pictures: Sequence[Tensor], targets: Sequence[Target]) -> dict[str, Tensor]:
        """The losses."""
        features, anchors = self._look(pictures)
        proposals = self.proposer.propose(anchors)
        return anchor_losses(anchors, targets) | self.refiner.losses(features, proposals, targets)

    @torch.inference_mode()
    def candidates(self, picture: Tensor, floor: float) -> dict[str, Tensor]:
        features, anchors = self._look([picture])
        [proposals] = self.proposer.propose(anchors)
        return self.refiner.candidates(features, proposals, floor)

    def _look(self, pictures: Sequence[Tensor]) -> tuple[dict[str, Tensor], Anchors]:
        pixels = _batch(pictures)
        features = self.backbone(pixels)
        return features, self.proposer(pixels, list(features.values()))


def _batch(pictures: Sequence[Tensor]) -> Tensor:
    """Normalised, and padded at the right and bottom to a size that every stride divides."""
    sides = (max(picture.shape[axis] for picture in pictures) for axis in (1, 2))
    height, width = (side + -side % _WIDEST_STRIDE for side in sides)
    padded = [
        pad(normalize(p / 255, _MEAN, _DEVIATION), (0, width - p.shape[2], 0, height - p.shape[1]))
        for p in pictures
    ]
    return torch.stack(padded).contiguous(memory_format=torch.channels_last)
