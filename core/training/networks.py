"""The DeepLab networks. All take 8-bit pixels / 255 and return class logits at the same size."""

from __future__ import annotations

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from .recipe import ARCHITECTURES


def _block(inputs: int, outputs: int, size: int = 1, rate: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=rate * (size // 2), dilation=rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _enlarge(source: Tensor, factor: int, like: Tensor) -> Tensor:
    """By a whole factor, then cropped. Resizing to fit would shift the answer unless the size were a multiple."""
    return functional.interpolate(source, scale_factor=factor, mode="bilinear")[:, :, : like.shape[2], : like.shape[3]]


class AtrousPyramid(nn.Module):
    """ASPP. It has no image-pooling branch, which would make a pixel's class depend on the tiling."""

    def __init__(self, inputs: int, width: int, outputs: int, rates: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_block(inputs, width, 3, rate) for rate in rates)
        self.merge = _block(width * len(rates), outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(torch.cat([branch(features) for branch in self.branches], 1))


class DeepLab(nn.Module):
    """`compact`: two stages of ResNet-18, ASPP and a stride-4 decoder. `medium` adds the first block of the third
    stage. `resnet50`: Choi et al. 2019.

    `detail` adds a full-resolution path, for labels that change from one pixel to the next.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: str, bands: int, classes: int, detail: bool, pretrained: bool) -> None:
        super().__init__()
        shape, small = ARCHITECTURES[architecture], architecture != "resnet50"
        self.register_buffer("mean", torch.zeros(1, bands, 1, 1))
        self.register_buffer("deviation", torch.ones(1, bands, 1, 1))
        self.backbone = timm.create_model(
            shape.imagenet_weights,
            pretrained=pretrained,
            in_chans=bands,
            features_only=True,
            out_indices=shape.stages,
            output_stride=shape.stride,
        )
        self.context = None
        if architecture == "medium":
            del self.backbone.layer3[1:]
            self.context = _block(256, 128)
        if small:
            self.pyramid = AtrousPyramid(128, 32, 48, (1, 2, 4, 6))
            self.skip = _block(64, 16)
        else:
            self.pyramid = AtrousPyramid(2048, 256, 256, range(2, 15, 2))
        self.decoder = _block(64, 32, 3) if small else None
        self.classifier = nn.Conv2d(32 if small else 256, classes, 1)
        self.detail = nn.Sequential(_block(bands, 16, 3), _block(16, 16)) if detail else None
        if detail:
            self.detail_classifier = nn.Conv2d(16, classes, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = (pixels - self.mean) / self.deviation
        stages = self.backbone(pixels)
        features = stages[-1]
        if self.context is not None:
            features = stages[1] + _enlarge(self.context(features), 2, stages[1])
        features = self.pyramid(features)
        if self.decoder is not None:
            features = self.decoder(torch.cat([_enlarge(features, 2, stages[0]), self.skip(stages[0])], 1))
        logits = _enlarge(self.classifier(features), 4 if self.decoder is not None else 16, pixels)
        if self.detail is not None:
            logits = logits + self.detail_classifier(self.detail(pixels))
        return logits
