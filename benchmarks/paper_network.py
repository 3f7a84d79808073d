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


def layer(inputs: int, outputs: int, size: int = 1, stride: int = 1, rate: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, rate * (size // 2), rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, rate: int) -> None:
        super().__init__()
        last = layer(width, 4 * width)[:2]
        nn.init.constant_(last[1].weight, 0.1)  # a deep network without pretraining learns faster so
        self.body = nn.Sequential(layer(inputs, width), layer(width, width, 3, stride, rate), last)
        self.shortcut = nn.Identity() if inputs == 4 * width else layer(inputs, 4 * width, 1, stride)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.body(features) + self.shortcut(features))


class PaperNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks, inputs = [layer(4, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
        for width, count, stride, rate in ((64, 3, 1, 1), (128, 4, 2, 1), (256, 6, 2, 1), (512, 3, 1, 2)):
            blocks += [Bottleneck(inputs, width, stride, 1)]
            blocks += [Bottleneck(4 * width, width, 1, rate) for _ in range(count - 1)]
            inputs = 4 * width
        self.backbone = nn.Sequential(*blocks)
        self.branches = nn.ModuleList(layer(inputs, 256, 3, rate=rate) for rate in range(2, 15, 2))
        self.head = nn.Sequential(layer(7 * 256, 256), nn.Conv2d(256, 3, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels - 0.5)
        logits = self.head(torch.cat([branch(features) for branch in self.branches], 1))
        return functional.interpolate(logits, scale_factor=16, mode="bilinear")[
            ..., : pixels.shape[2], : pixels.shape[3]
        ]


def write_trained(path: Path, image: np.ndarray, steps: int, metadata: dict[str, str]) -> None:
    """Taught to name the brightest of the first three bands, as an untrained head is unsure of every pixel."""
    torch.manual_seed(0)
    device, rng = "cuda" if torch.cuda.is_available() else "cpu", np.random.default_rng(0)
    network = PaperNetwork().to(device)
    optimiser = torch.optim.Adam(network.parameters(), 3e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        corners = rng.integers(0, len(image) - CHIP, (8 if device == "cuda" else 2, 2))
        chips = np.stack([image[top : top + CHIP, left : left + CHIP] for top, left in corners])
        pixels = torch.from_numpy(chips).to(device).permute(0, 3, 1, 2) / 255
        optimiser.zero_grad()
        functional.cross_entropy(network(pixels), functional.avg_pool2d(pixels[:, :3], 9, 1, 4).argmax(1)).backward()
        optimiser.step()
        schedule.step()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            nn.Sequential(network.cpu(), nn.Softmax(1)).eval(),
            (torch.zeros(1, 4, 64, 64),),
            str(path),
            input_names=["pixels"],
            dynamic_axes={"pixels": {0: "batch", 2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
