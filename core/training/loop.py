"""The training loop, with validation on held-out blocks and checkpoints to resume from."""

from __future__ import annotations

import copy
import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .chips import ChipSampler
from .networks import DeepLab
from .optimiser import optimiser_for, set_learning_rate
from .patches import Patch, Split
from .recipe import UNLABELLED, Recipe
from .validation import mean_iou, validation_counts

CHECKPOINT_SECONDS = 30
# A run validates about this often, but with no fewer and no more steps in between than the limits.
_VALIDATIONS = 15
_VALIDATION_INTERVAL_LIMITS = (10, 1000)
# The running average of the weights spans about the last tenth of the steps so far, and 250 steps at most.
_AVERAGE_WARM_UP = 9
_MIN_AVERAGE_WEIGHT = 1 / 250
# Sparse labels are all needed, so those held out join the training after this share of the steps.
_VALIDATED_SHARE = 0.6


@dataclass
class History:
    """How far a run has come. It is stored in the checkpoint."""

    step: int = 0  # the steps done
    best_step: int = 0
    best_score: float = -1.0
    curve: list[tuple[int, float, float]] = field(default_factory=list)  # step, loss, mean IoU or NaN
    recent_losses: list[float] = field(default_factory=list)  # since the last validation


def precision_on(device: str) -> torch.dtype:
    """The type that the network computes in while it trains.

    A CPU gets bfloat16 only if it has instructions for it. One that emulates it would be ten times slower.
    """
    if device == "cuda":
        return torch.float16
    # The function is private to PyTorch, so a version may lack it.
    has_bfloat16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.bfloat16 if has_bfloat16() else torch.float32


def segmentation_loss(logits: Tensor, labels: Tensor, with_iou: bool) -> Tensor:
    """Cross-entropy, and `with_iou` also one minus the soft mean IoU. Unlabelled pixels count in neither.

    `logits` has the shape (chips, classes, rows, columns), and `labels` (chips, rows, columns). An even guess
    between two classes costs ln 2:

    >>> labels = torch.tensor([[[0, UNLABELLED]]])
    >>> round(segmentation_loss(torch.zeros(1, 2, 1, 2), labels, with_iou=False).item(), 3)
    0.693
    """
    log_probabilities = logits.contiguous().log_softmax(1)
    labelled = (labels != UNLABELLED)[:, None]
    classes = torch.arange(logits.shape[1], device=labels.device)
    one_hot = labels[:, None] == classes[:, None, None]
    cross_entropy = -(log_probabilities * one_hot).sum() / labelled.sum().clamp(min=1)
    if not with_iou:
        return cross_entropy

    probabilities = log_probabilities.exp() * labelled
    all_pixels = (0, 2, 3)
    intersection = (probabilities * one_hot).sum(all_pixels)
    true_area = one_hot.sum(all_pixels)
    union = probabilities.sum(all_pixels) + true_area - intersection
    iou = intersection / (union + 1)  # The extra pixel avoids 0/0.
    in_batch = true_area > 0
    return cross_entropy + ((1 - iou) * in_batch).sum() / in_batch.sum().clamp(min=1)


class Trainer:
    """Trains a network by a recipe. It holds three copies of the weights.

    - `network` is the one that learns.
    - `average` is a running average of it. Validating that takes out the noise of single steps.
    - `best` is the average as it was at its best validation, and is the result of the run.

    With a `final_sampler`, the run ends on the held-out labels too. `best` is then the average at the last validation,
    and `average` is the result.
    """

    def __init__(
        self,
        network: DeepLab,
        patches: list[Patch],
        split: Split,
        sampler: ChipSampler,
        recipe: Recipe,
        device: str,
        final_sampler: ChipSampler | None = None,
    ) -> None:
        self.network: DeepLab = network.to(device, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self.network).eval()
        self.best = copy.deepcopy(self.average)
        self.history = History()
        self._patches = patches
        self._split = split
        self._sampler = sampler
        self._final_sampler = final_sampler
        self.validated_steps = recipe.steps if split.validation else 0
        if final_sampler and split.validation:
            self.validated_steps = max(int(_VALIDATED_SHARE * recipe.steps), 1)
        self._recipe = recipe
        self._device = device
        self._precision = precision_on(device)
        self._optimiser = optimiser_for(self.network, recipe)
        self.network.train()
        if recipe.steady_backbone:
            self.network.backbone.eval()
        # Small gradients would vanish in float16 unless the loss were scaled up.
        self._scaler = torch.amp.GradScaler(enabled=device == "cuda")

    @property
    def result(self) -> DeepLab:
        """The trained network."""
        return self.best if self.validated_steps == self._recipe.steps else self.average

    def run(self, checkpoint: Path, on_step: Callable[[History], None]) -> None:
        """Trains up to the recipe's last step, saving a checkpoint now and then and after each validation."""
        history, steps = self.history, self._recipe.steps
        validation_interval = int(np.clip(steps // _VALIDATIONS, *_VALIDATION_INTERVAL_LIMITS))
        saved_at = time.monotonic()
        while history.step < steps:
            history.recent_losses.append(self._learn(history.step))
            history.step += 1
            validating = history.step in (self.validated_steps, steps) or history.step % validation_interval == 0
            if validating:
                self._validate()
            if validating or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved_at = time.monotonic()
            on_step(history)

    def _learn(self, step: int) -> float:
        """Learns from one batch, and returns its loss."""
        sampler = self._sampler
        if self._final_sampler and step >= self.validated_steps:
            sampler = self._final_sampler
        pixels, labels = sampler.batch(step)
        pixels = pixels.to(self._device, memory_format=torch.channels_last)
        labels = labels.to(self._device)
        with torch.autocast(self._device, self._precision, enabled=self._precision != torch.float32):
            logits = self.network(pixels)
        loss = segmentation_loss(logits.float(), labels, with_iou=not self._recipe.as_published)
        self.network.zero_grad()
        self._scaler.scale(loss).backward()
        set_learning_rate(self._optimiser, self._recipe, step)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self._update_average(step)
        return loss.item()

    def _update_average(self, step: int) -> None:
        weight = max(_MIN_AVERAGE_WEIGHT, _AVERAGE_WARM_UP / (_AVERAGE_WARM_UP + step))
        pairs = zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True)
        for average, current in pairs:
            if average.is_floating_point():  # Batch normalisation also keeps a whole-number count.
                average.lerp_(current, weight)

    def _validate(self) -> None:
        """Adds a point to the curve, and keeps the average weights if none have scored better."""
        history = self.history
        is_scored = history.step <= self.validated_steps
        score = math.nan
        if is_scored:
            score = mean_iou(validation_counts(self.average, self._patches, self._split.validation))
        history.curve.append((history.step, float(np.mean(history.recent_losses)), score))
        history.recent_losses.clear()
        # The best of many scores on a few polygons would flatter the model, so there the latest counts.
        if is_scored and (self._final_sampler or score >= history.best_score):
            history.best_step = history.step
            history.best_score = score
            self.best.load_state_dict(self.average.state_dict())

    def _networks(self) -> dict[str, nn.Module]:
        return {"network": self.network, "average": self.average, "best": self.best}

    def _save(self, path: Path) -> None:
        """Writes a checkpoint. Its keys are "owner/name".

        The owner is one of the three networks, or a parameter, whose tensors are the optimiser's state.
        """
        states = {owner: network.state_dict() for owner, network in self._networks().items()}
        for owner, weights in self.network.named_parameters():
            states[owner] = self._optimiser.state[weights]
        tensors = {}
        for owner, state in states.items():
            for name, tensor in state.items():
                tensors[f"{owner}/{name}"] = tensor.contiguous()
        draft = path.with_suffix(".draft")
        save_file(tensors, draft, metadata={"history": json.dumps(asdict(self.history))})
        draft.replace(path)

    def resume(self, path: Path) -> None:
        """Restores the networks, the optimiser and the history from a checkpoint."""
        states: dict[str, dict[str, Tensor]] = {}
        with safe_open(path, "pt") as file:
            self.history = History(**json.loads(file.metadata()["history"]))
            for key in file.keys():  # noqa: SIM118
                owner, name = key.split("/")
                # A copy: the tensor itself maps the file, which Windows could then not replace.
                states.setdefault(owner, {})[name] = file.get_tensor(key).clone()
        for owner, network in self._networks().items():
            network.load_state_dict(states.pop(owner))
        for owner, weights in self.network.named_parameters():
            stored = states.get(owner, {})
            self._optimiser.state[weights] = {name: _laid_out_like(weights, tensor) for name, tensor in stored.items()}


def _laid_out_like(weights: Tensor, state: Tensor) -> Tensor:
    """Gives an optimiser's stored tensor the device and the memory layout of its parameter.

    The fused step walks raw memory, so moments need their parameter's channels-last layout back.
    """
    if state.ndim == 0:  # the count of steps
        return state.to(weights.device)
    return torch.empty_like(weights).copy_(state)
