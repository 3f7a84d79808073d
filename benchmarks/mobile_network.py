"""A DeepLabV3+ on a MobileNet or an EfficientNet, as other tools build it (Chen et al. 2018)."""

from __future__ import annotations

import tempfile
from pathlib import Path

import timm
import torch
from paper_network import BANDS, CLASSES, STRIDE, conv_norm_relu, write_onnx
from torch import Tensor, nn
from torch.nn import functional

from landsight.core.training.chips import ChipSampler
from landsight.core.training.loop import Trainer
from landsight.core.training.patches import Patch, split_into_blocks
from landsight.core.training.recipe import Recipe

WIDTH = 256
DETAIL_WIDTH = 48
RATES = (6, 12, 18)


def separable(inputs: int, rate: int = 1) -> nn.Sequential:
    """A 3 x 3 convolution of each channel alone, and then one that mixes the channels."""
    depthwise = nn.Conv2d(inputs, inputs, 3, padding=rate, dilation=rate, groups=inputs, bias=False)
    return nn.Sequential(depthwise, conv_norm_relu(inputs, WIDTH))


def resized(source: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(source, like.shape[2:], mode="bilinear")


class MobileDeepLab(nn.Module):
    """`backbone` is timm's name for one with ImageNet weights."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.register_buffer("mean", torch.full((1, BANDS, 1, 1), 0.4))
        self.backbone = timm.create_model(
            backbone, pretrained=True, in_chans=BANDS, features_only=True, out_indices=(1, 4), output_stride=STRIDE
        )
        fine, coarse = self.backbone.feature_info.channels()
        self.branches = nn.ModuleList([conv_norm_relu(coarse, WIDTH), *(separable(coarse, rate) for rate in RATES)])
        self.whole_image = nn.Sequential(nn.AdaptiveAvgPool2d(1), conv_norm_relu(coarse, WIDTH))
        self.merge = conv_norm_relu((len(RATES) + 2) * WIDTH, WIDTH)
        self.detail = conv_norm_relu(fine, DETAIL_WIDTH)
        self.decoder = separable(WIDTH + DETAIL_WIDTH)
        self.classifier = nn.Conv2d(WIDTH, CLASSES, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        fine, coarse = self.backbone((pixels - self.mean) / 0.2)
        pyramid = [branch(coarse) for branch in self.branches] + [resized(self.whole_image(coarse), coarse)]
        context = resized(self.merge(torch.cat(pyramid, 1)), fine)
        return resized(self.classifier(self.decoder(torch.cat([context, self.detail(fine)], 1))), pixels)


def write_trained(path: Path, patches: list[Patch], backbone: str = "mobilenetv2_100.ra_in1k") -> None:
    """Trains the network from ImageNet weights, and writes it with no metadata. That takes ten minutes on a CPU."""
    torch.manual_seed(0)
    recipe = Recipe(steps=1000, batch=8, learning_rate=0.001)
    split = split_into_blocks(patches, CLASSES, recipe.seed)
    sampler = ChipSampler(patches, split, recipe, colour_bands=range(3))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    trainer = Trainer(MobileDeepLab(backbone), patches, split, sampler, recipe, device)
    with tempfile.TemporaryDirectory() as folder:
        trainer.run(Path(folder, "checkpoint.safetensors"), lambda history: None)
    print(f"       {backbone} has a mean IoU of {trainer.history.best_score:.3f} on held-out blocks")
    write_onnx(trainer.result.to(memory_format=torch.contiguous_format), path, metadata={})
