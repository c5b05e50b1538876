"""The second stage: RoIAlign and the box head, with the hallucinator beside it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import MultiScaleRoIAlign

from nonmax.api.detections import NEARBY_COLUMNS
from nonmax.detector.backbone import LEVELS
from nonmax.detector.hallucinator import SCALED, Hallucinator, Nearby, nearby_losses, nearby_targets
from nonmax.detector.proposing import Proposals
from nonmax.detector.recipes import Recipe
from nonmax.detector.sampling import Target, box_loss, sample

_POOLED_SIDE = 7
_MATCHER = Matcher(0.5, 0.5)


class Refiner(nn.Module):
    def __init__(self, recipe: Recipe, classes: int) -> None:
        super().__init__()
        self.samples, inputs = recipe.samples, recipe.channels * _POOLED_SIDE**2
        self.align = MultiScaleRoIAlign(list(LEVELS), _POOLED_SIDE, sampling_ratio=2)
        self.head = TwoMLPHead(inputs, recipe.hidden)
        self.predictor = FastRCNNPredictor(recipe.hidden, 1 + classes)
        self.hallucinator = Hallucinator(inputs, recipe.hidden) if recipe.has("nearby") else None

    def losses(
        self,
        features: Mapping[str, Tensor],
        proposals: Sequence[Proposals],
        targets: Sequence[Target],
    ) -> dict[str, Tensor]:
        sampled, parts = [], []
        for proposed, target in zip(proposals, targets, strict=True):
            boxes = torch.cat([proposed.boxes, target.boxes])
            own = sample(boxes, target, _MATCHER, self.samples)
            sampled.append(boxes[torch.cat([own.positives, own.negatives])])
            classes = pad(target.classes[own.objects], (0, len(own.negatives)))
            nearby = nearby_targets(boxes[own.positives], target.boxes, target.classes)
            parts.append((classes, target.boxes[own.objects], *nearby))
        classes, true_boxes, *wanted = map(torch.cat, zip(*parts, strict=True))

        pooled, count = self._pool(features, sampled), len(classes)
        logits, offsets = self._predict(pooled)
        positives = classes.nonzero()[:, 0]
        true_offsets = SCALED.encode_single(true_boxes, torch.cat(sampled)[positives])
        losses = {
            "class": cross_entropy(logits, classes, reduction="sum") / max(count, 1),
            "box": box_loss(offsets[positives, classes[positives]], true_offsets, count),
        }
        if self.hallucinator is not None:
            predicted = self.hallucinator(pooled[positives])
            losses["density"], losses["nearby"] = nearby_losses(predicted, Nearby(*wanted), count)
        return losses

    def candidates(
        self, features: Mapping[str, Tensor], proposals: Proposals, floor: float
    ) -> dict[str, Tensor]:
        """For one picture, the columns of each pair of proposal and class that scores `floor`."""
        pooled = self._pool(features, [proposals.boxes])
        logits, offsets = self._predict(pooled)
        scores = logits.softmax(1)[:, 1:]
        rows, classes = (scores >= floor).nonzero(as_tuple=True)
        boxes = SCALED.decode_single(offsets[rows, 1 + classes], proposals.boxes[rows])
        columns = {"boxes": boxes, "scores": scores[rows, classes], "classes": classes}
        if self.hallucinator is not None:
            nearby = self.hallucinator(pooled[rows])
            columns["density"] = nearby.density
            relative = nearby.relative_to(boxes, proposals.boxes[rows])
            columns |= zip(NEARBY_COLUMNS, relative.T, strict=True)
        if proposals.density is not None:
            name = "subnet_density" if "density" in columns else "density"
            columns[name] = proposals.density[rows]
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return {name: values[has_area] for name, values in columns.items()}

    def _pool(self, features: Mapping[str, Tensor], boxes: list[Tensor]) -> Tensor:
        # It infers each level's stride from a size, for which the padded one is exact.
        size = [side * int(LEVELS[0]) for side in features[LEVELS[0]].shape[-2:]]
        return self.align({name: features[name].float() for name in LEVELS}, boxes, [size])

    def _predict(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.predictor(self.head(pooled))
        return logits.float(), offsets.float().unflatten(1, (-1, 4))
