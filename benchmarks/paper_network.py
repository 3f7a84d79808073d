"""The network of Choi et al. 2019 in plain PyTorch, for GPU machines that have neither timm nor the internet."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

CHIP = 256
BANDS, CLASSES = 4, 3
# The stages of ResNet-50: width, number of blocks, stride and dilation. The last one dilates instead of striding.
STAGES = ((64, 3, 1, 1), (128, 4, 2, 1), (256, 6, 2, 1), (512, 3, 1, 2))
PYRAMID_RATES = range(2, 15, 2)
STRIDE = 16


def conv_norm(inputs: int, outputs: int, size: int = 1, stride: int = 1, rate: int = 1) -> nn.Sequential:
    """A convolution with batch normalisation. `rate` is its dilation."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=rate * (size // 2), dilation=rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def conv_norm_relu(inputs: int, outputs: int, size: int = 1, stride: int = 1, rate: int = 1) -> nn.Sequential:
    """The same, followed by ReLU."""
    return nn.Sequential(*conv_norm(inputs, outputs, size, stride, rate), nn.ReLU())


class Bottleneck(nn.Module):
    """ResNet-50's residual block, which has four times `width` output channels."""

    def __init__(self, inputs: int, width: int, stride: int, rate: int) -> None:
        super().__init__()
        outputs = 4 * width
        last = conv_norm(width, outputs)
        nn.init.constant_(last[1].weight, 0.1)  # A deep network without pretraining learns faster this way.
        self.body = nn.Sequential(
            conv_norm_relu(inputs, width), conv_norm_relu(width, width, size=3, stride=stride, rate=rate), last
        )
        self.shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, stride=stride)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.body(features) + self.shortcut(features))


class PaperNetwork(nn.Module):
    """ResNet-50 with an atrous pyramid. It has the same convolutions as Landsight's `resnet50`."""

    def __init__(self) -> None:
        super().__init__()
        channels = 64
        blocks = [conv_norm_relu(BANDS, channels, size=7, stride=2), nn.MaxPool2d(3, stride=2, padding=1)]
        for width, count, stride, rate in STAGES:
            blocks.append(Bottleneck(channels, width, stride=stride, rate=1))
            channels = 4 * width
            blocks += [Bottleneck(channels, width, stride=1, rate=rate) for _ in range(count - 1)]
        self.backbone = nn.Sequential(*blocks)
        self.branches = nn.ModuleList(conv_norm_relu(channels, 256, size=3, rate=rate) for rate in PYRAMID_RATES)
        self.head = nn.Sequential(conv_norm_relu(len(PYRAMID_RATES) * 256, 256), nn.Conv2d(256, CLASSES, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels - 0.5)
        logits = self.head(torch.cat([branch(features) for branch in self.branches], 1))
        enlarged = functional.interpolate(logits, scale_factor=STRIDE, mode="bilinear")
        return enlarged[..., : pixels.shape[2], : pixels.shape[3]]


def write_trained(path: Path, image: np.ndarray, steps: int, metadata: dict[str, str]) -> None:
    """Trains the network briefly on a square image (rows, columns, bands), and writes it as ONNX."""
    write_onnx(_train(image, steps), path, metadata)


def write_onnx(network: nn.Module, path: Path, metadata: dict[str, str]) -> None:
    """Writes a network as a model that takes `pixels` of any size, and returns probabilities."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            nn.Sequential(network.cpu(), nn.Softmax(1)).eval(),
            (torch.zeros(1, BANDS, 64, 64),),
            str(path),
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch", 2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)


def _train(image: np.ndarray, steps: int) -> PaperNetwork:
    """Teaches the network to name the brightest of the first three bands. Untrained, it is unsure of every pixel."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    batch = 8 if device == "cuda" else 2
    network = PaperNetwork().to(device)
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        corners = rng.integers(0, len(image) - CHIP, (batch, 2))
        chips = np.stack([image[top : top + CHIP, left : left + CHIP] for top, left in corners])
        pixels = torch.from_numpy(chips).to(device).permute(0, 3, 1, 2) / 255
        smoothed = functional.avg_pool2d(pixels[:, :CLASSES], kernel_size=9, stride=1, padding=4)
        optimiser.zero_grad()
        functional.cross_entropy(network(pixels), smoothed.argmax(1)).backward()
        optimiser.step()
        schedule.step()
    return network
