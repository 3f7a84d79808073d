"""The training loop, with validation on held-out blocks and checkpoints to resume from."""

from __future__ import annotations

import copy
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from .chips import ChipSampler
from .networks import DeepLab
from .optimisers import learning_rate, optimisers_for
from .patches import Patch, Split
from .recipe import UNLABELLED, Recipe
from .validation import mean_iou, validation_counts

CHECKPOINT_SECONDS = 30


@dataclass
class History:
    step: int = 0
    best_step: int = 0
    best_score: float = -1.0
    curve: list[tuple[int, float, float]] = field(default_factory=list)  # step, loss, mean IoU
    recent_losses: list[float] = field(default_factory=list)


def precision_on(device: str) -> torch.dtype:
    """For the network's arithmetic. A processor that only emulates bfloat16 would be ten times slower with it."""
    if device == "cuda":
        return torch.float16
    return torch.bfloat16 if getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() else torch.float32


class Trainer:
    def __init__(
        self, network: DeepLab, patches: list[Patch], split: Split, sampler: ChipSampler, recipe: Recipe, device: str
    ) -> None:
        self.network: DeepLab = network.to(device, memory_format=torch.channels_last)
        # Validating a running average of the weights takes out the noise of single steps.
        self.average = copy.deepcopy(self.network).eval()
        self.best = copy.deepcopy(self.average)
        self.history = History()
        self._patches, self._split, self._sampler, self._recipe, self._device = patches, split, sampler, recipe, device
        self._precision = precision_on(device)
        self._optimisers = optimisers_for(self.network, recipe, self._precision)
        self.network.train()
        if recipe.steady_backbone:
            self.network.backbone.eval()
        self._scaler = torch.amp.GradScaler(enabled=device == "cuda")

    def run(self, checkpoint: Path, on_step: Callable[[History], None]) -> None:
        history, steps = self.history, self._recipe.steps
        saved = time.monotonic()
        while history.step < steps:
            history.recent_losses.append(self._learn(history.step))
            history.step += 1
            if history.step == steps or history.step % int(np.clip(steps // 15, 10, 1000)) == 0:
                self._validate()
                saved = -np.inf
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = time.monotonic()
            on_step(history)

    def _learn(self, step: int) -> float:
        pixels, labels = self._sampler.batch(step)
        pixels, labels = pixels.to(self._device, memory_format=torch.channels_last), labels.to(self._device)
        with torch.autocast(self._device, self._precision, enabled=self._precision != torch.float32):
            logits = self.network(pixels)
        loss = segmentation_loss(logits.float(), labels, with_iou=not self._recipe.as_published)
        self.network.zero_grad()
        self._scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["share"] * learning_rate(self._recipe, step)
            self._scaler.step(optimiser)
        self._scaler.update()
        pull = max(0.004, 9 / (9 + step))
        for mean, current in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(current, pull)
        return loss.item()

    def _validate(self) -> None:
        history = self.history
        counts = validation_counts(self.average, self._patches, self._split.validation)
        history.curve.append((history.step, float(np.mean(history.recent_losses)), mean_iou(counts)))
        history.recent_losses.clear()
        if mean_iou(counts) >= history.best_score:
            history.best_step, history.best_score = history.step, mean_iou(counts)
            self.best.load_state_dict(self.average.state_dict())

    def _networks(self) -> dict[str, nn.Module]:
        return {"network": self.network, "average": self.average, "best": self.best}

    def _optimised(self) -> list[tuple[str, Optimizer, Tensor]]:
        names = {weights: name for name, weights in self.network.named_parameters()}
        return [
            (names[weights], optimiser, weights)
            for optimiser in self._optimisers
            for group in optimiser.param_groups
            for weights in group["params"]
        ]

    def _save(self, path: Path) -> None:
        tensors = {
            f"{role}/{name}": tensor
            for role, network in self._networks().items()
            for name, tensor in network.state_dict().items()
        }
        for role, optimiser, weights in self._optimised():
            tensors |= {f"{role}/{name}": tensor for name, tensor in optimiser.state[weights].items()}
        draft = path.with_suffix(".draft")
        metadata = {"history": json.dumps(asdict(self.history))}
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, draft, metadata)
        draft.replace(path)

    def resume(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))
            for key in file.keys():  # noqa: SIM118
                role, name = key.split("/")
                groups.setdefault(role, {})[name] = file.get_tensor(key)
        for role, network in self._networks().items():
            network.load_state_dict(groups.pop(role))
        for role, optimiser, weights in self._optimised():
            # The fused step walks raw memory, so moments need their parameter's channels-last layout back.
            optimiser.state[weights] = {
                name: torch.empty_like(weights).copy_(moment) if moment.ndim else moment.to(weights.device)
                for name, moment in groups.get(role, {}).items()
            }


def segmentation_loss(logits: Tensor, labels: Tensor, with_iou: bool) -> Tensor:
    """Cross-entropy, plus one minus the soft mean IoU. Unlabelled pixels count in neither."""
    log_odds = logits.contiguous().log_softmax(1)
    known = (labels != UNLABELLED)[:, None]
    truth = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    loss = -(log_odds * truth).sum() / known.sum().clamp(min=1)
    if not with_iou:
        return loss
    odds, axes = log_odds.exp() * known, (0, 2, 3)
    shared, area = (odds * truth).sum(axes), truth.sum(axes)
    iou = shared / (odds.sum(axes) + area - shared + 1)
    return loss + ((1 - iou) * (area > 0)).sum() / (area > 0).sum().clamp(min=1)
