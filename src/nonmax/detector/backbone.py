"""A ResNet from timm under torchvision's feature pyramid, and its first weights."""

from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

from nonmax.errors import InputError

LEVELS = ("4", "8", "16", "32")  # by stride; the pyramid adds one at 64

_WEIGHTS_FILE = "model.safetensors"  # timm's own loader would fall back on a pickle
_EARLY_LAYERS = ("conv1.", "layer1.")


class Backbone(nn.Module):
    def __init__(self, name: str, channels: int) -> None:
        super().__init__()
        self.name, self.frozen = name, False
        self.body = timm.create_model(
            name.partition(".")[0], features_only=True, out_indices=(1, 2, 3, 4)
        )
        self.pyramid = FeaturePyramidNetwork(
            self.body.feature_info.channels(), channels, LastLevelMaxPool(), nn.BatchNorm2d
        )

    def forward(self, pixels: Tensor) -> Any:
        return self.pyramid(dict(zip(LEVELS, self.body(pixels), strict=True)))

    def load_pretrained(self, source: str) -> None:
        """`source` is "hub", a .safetensors file, or a folder with a model.safetensors."""
        path = _download(self.name) if source == "hub" else Path(source)
        path = path / _WEIGHTS_FILE if path.is_dir() else path
        path.stat()
        try:
            weights = load_file(path)
        except SafetensorError as error:
            raise InputError(f"{path} is not a safetensors file ({error})") from None
        weights = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        try:
            self.body.load_state_dict(weights)
        except RuntimeError:
            raise InputError(f"{path} does not hold the weights of a {self.name}") from None

    def freeze(self) -> None:
        """Keep the early layers and the batch norms as pretraining left them."""
        self.frozen = True
        for name, parameter in self.body.named_parameters():
            parameter.requires_grad_(parameter.ndim > 1 and not name.startswith(_EARLY_LAYERS))

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.body.train(mode and not self.frozen)
        return self


def resnet_name(name: str, value: Any) -> str:
    if not isinstance(value, str) or value.partition(".")[0] not in timm.list_models(
        module="resnet"
    ):
        raise InputError(f"{name} must be one of timm's ResNets, such as resnet50; got {value!r}")
    return value


def _download(name: str) -> Path:
    try:
        return Path(hf_hub_download(timm.get_pretrained_cfg(name).hf_hub_id, _WEIGHTS_FILE))
    except Exception as error:  # timm, the hub and its HTTP client each have their own
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the hub did not give the weights of {name} ({cause}): name a folder that has them"
        ) from None
