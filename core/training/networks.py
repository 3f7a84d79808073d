"""The DeepLab networks. All take 8-bit pixels / 255 and return class logits at the same size.

The names of the layers are the keys of the weights that users have stored, so they must not change.
"""

from __future__ import annotations

from collections.abc import Sequence

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from .recipe import ARCHITECTURES


def _conv_block(inputs: int, outputs: int, size: int = 1, rate: int = 1) -> nn.Sequential:
    """A convolution that keeps the size of its input, with batch normalisation and ReLU. `rate` is its dilation."""
    convolution = nn.Conv2d(inputs, outputs, size, padding=rate * (size // 2), dilation=rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _enlarge(source: Tensor, factor: int, like: Tensor) -> Tensor:
    """Enlarges by a whole factor, and then crops to the size of `like`.

    Resizing to fit would shift the answer, unless the size were a multiple of the factor.
    """
    enlarged = functional.interpolate(source, scale_factor=factor, mode="bilinear")
    return enlarged[:, :, : like.shape[2], : like.shape[3]]


class AtrousPyramid(nn.Module):
    """Atrous spatial pyramid pooling (ASPP): convolutions at several dilation rates, side by side.

    It has no image-pooling branch, which would make a pixel's class depend on the tiling.
    """

    def __init__(self, inputs: int, width: int, outputs: int, rates: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(_conv_block(inputs, width, size=3, rate=rate) for rate in rates)
        self.merge = _conv_block(width * len(rates), outputs)

    def forward(self, features: Tensor) -> Tensor:
        """Merges what the branches see, at the size of `features`."""
        return self.merge(torch.cat([branch(features) for branch in self.branches], 1))


class DeepLab(nn.Module):
    """A ResNet backbone, an atrous pyramid and a classifier, in one of three architectures.

    - `compact` has two stages of ResNet-18, and a decoder that works at a quarter of the image's resolution.
    - `medium` adds the first block of the third stage, for more context.
    - `resnet50` is the network of Choi et al. 2019, which has no decoder.

    `detail` adds a full-resolution path, for labels that change from one pixel to the next.
    """

    # The normalisation of each band, which is stored with the weights.
    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: str, bands: int, classes: int, detail: bool, pretrained: bool) -> None:
        super().__init__()
        design = ARCHITECTURES[architecture]
        self.register_buffer("mean", torch.zeros(1, bands, 1, 1))
        self.register_buffer("deviation", torch.ones(1, bands, 1, 1))
        self.backbone = timm.create_model(
            design.imagenet_weights,
            pretrained=pretrained,
            in_chans=bands,
            features_only=True,
            out_indices=design.stages,
            output_stride=design.stride,
        )
        self.context = None
        if architecture == "medium":
            del self.backbone.layer3[1:]
            self.context = _conv_block(256, 128)
        self.decoder = None
        if architecture == "resnet50":
            self.pyramid = AtrousPyramid(inputs=2048, width=256, outputs=256, rates=range(2, 15, 2))
            self.classifier = nn.Conv2d(256, classes, kernel_size=1)
        else:
            self.pyramid = AtrousPyramid(inputs=128, width=32, outputs=48, rates=(1, 2, 4, 6))
            self.skip = _conv_block(64, 16)
            self.decoder = _conv_block(48 + 16, 32, size=3)
            self.classifier = nn.Conv2d(32, classes, kernel_size=1)
        self.detail = None
        if detail:
            self.detail = nn.Sequential(_conv_block(bands, 16, size=3), _conv_block(16, 16))
            self.detail_classifier = nn.Conv2d(16, classes, kernel_size=1)

    def forward(self, pixels: Tensor) -> Tensor:
        """Turns pixels (batch, bands, rows, columns) into logits (batch, classes, rows, columns)."""
        pixels = (pixels - self.mean) / self.deviation
        stages = self.backbone(pixels)
        features = stages[-1]
        if self.context is not None:
            features = stages[1] + _enlarge(self.context(features), 2, like=stages[1])
        features = self.pyramid(features)
        stride = 16
        if self.decoder is not None:
            enlarged = _enlarge(features, 2, like=stages[0])
            features = self.decoder(torch.cat([enlarged, self.skip(stages[0])], 1))
            stride = 4
        logits = _enlarge(self.classifier(features), stride, like=pixels)
        if self.detail is not None:
            logits = logits + self.detail_classifier(self.detail(pixels))
        return logits
