"""A model at work: pixels of any size in, labels out. It needs only numpy and onnxruntime."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..arithmetic import round_up
from ..errors import LandsightError
from ..options import MIN_TILE
from ..runtime.service import LANES
from .agreement import Agreement, compare
from .description import Description, read_description
from .sessions import CudaUnavailable, is_out_of_memory, open_session
from .signature import InputScaling, OutputSpec, choose_output, decide, meaning_of, probabilities, read_input_spec
from .tiling import cuts

VARIANT_KEY = "landsight_variant"
VARIANT_OF_DEVICE = {"cpu": "int8", "cuda": "fp16"}
MIN_HALO, MAX_HALO = 16, 256


def variant_path(model: Path, kind: str) -> Path:
    return model.with_name(f"{model.stem}.{kind}.onnx")


class Network:
    """Open it, `configure` it for the imagery, optionally `try_variant`, then `label`."""

    output_spec: OutputSpec
    scaling: InputScaling
    halo: int

    def __init__(self, path: Path, device: str, threads: int) -> None:
        self.path, self.threads = path, threads
        self.device, self.fallback = ("cpu" if device == "cpu" else "cuda"), ""
        self.variant: Any = None
        try:
            self._open()
        except CudaUnavailable as error:
            if device == "cuda":
                raise LandsightError(
                    f"DEVICE=cuda, but {error}. Run Landsight > Check environment, or use DEVICE=auto or cpu."
                ) from None
            self.device, self.fallback = "cpu", str(error)
            self._open()
        self.tile = 0  # no limit

    def _open(self) -> None:
        self.session = open_session(self.path, self.device, self.threads)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        if VARIANT_KEY in self.metadata:
            raise LandsightError(
                f"{self.path.name} is a fast variant. Choose the main model beside it; the "
                "variant is then used by itself."
            )
        self.description: Description = read_description(self.metadata, self.path.name)
        input_spec = read_input_spec([(node.name, node.type, node.shape) for node in self.session.get_inputs()])
        tile = self.description.tile
        self.input_spec = replace(input_spec, height=input_spec.height or tile, width=input_spec.width or tile)
        size = self.input_spec.height or 128, self.input_spec.width or 192
        try:
            outputs = self._probe(size)
        except Exception as error:
            # A missing cuDNN shows at the first run, not before.
            if self.device == "cuda":
                raise CudaUnavailable(f"the first run on CUDA failed ({str(error)[:400]})") from None
            raise LandsightError(
                f"The model fails on a tile of {size[0]} x {size[1]} pixels. If it takes one size only, "
                f"export it with that size fixed. ONNX Runtime says: {error}"
            ) from None
        self.output_spec = choose_output(outputs, self.input_spec, size)
        self._multiple = 1 if self.description.architecture or self._takes_any_size() else self.description.stride

    def _probe(self, size: tuple[int, int]) -> dict[str, np.ndarray]:
        zeros = self._graph_input(np.zeros((self.input_spec.batch, *size, self.input_spec.channels), np.float32))
        names = [node.name for node in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, {self.input_spec.name: zeros}), strict=True))

    def _takes_any_size(self) -> bool:
        """Then tiles need no padding, and the image's edges come out as in one untiled run."""
        if self.input_spec.height and self.input_spec.width:
            return False
        size = self.input_spec.height or 67, self.input_spec.width or 93
        try:
            return (
                choose_output(self._probe(size), self.input_spec, size) == self.output_spec
                and self.output_spec.shrink == 1
            )
        except Exception:  # U-Nets fail where their halves do not fit together.
            return False

    def configure(self, scaling: InputScaling, samples: Sequence[np.ndarray]) -> None:
        """`samples` are (rows, columns, channels) chips of the imagery."""
        self.scaling, description = scaling, self.description
        if description.architecture and description.halo is not None:
            self.output_spec, self.halo = replace(self.output_spec, meaning="probabilities"), description.halo
            return
        height, width = self.input_spec.height or 64, self.input_spec.width or 3 * MAX_HALO
        shift = min(round_up(width / 3, description.stride), width // 2)
        # Patchy noise in the imagery's own range, so that a uniform scene cannot hide the model's reach.
        pixels = np.concatenate([sample.reshape(-1, sample.shape[2]) for sample in samples])
        rng = np.random.default_rng(0)
        noise = rng.uniform(pixels.min(0), pixels.max(0), (height // 4 + 1, (width + shift) // 4 + 1, pixels.shape[1]))
        noise = noise.repeat(4, 0).repeat(4, 1)[:height].astype(pixels.dtype)
        first, second = (self.scores([noise[:, left : left + width]])[0] for left in (0, shift))
        real = self.scores([samples[0][:height, : min(width, 128)]])[0]
        self.output_spec = replace(self.output_spec, meaning=meaning_of([first, second, real]))
        reach = _reach(first.astype(np.float32), second.astype(np.float32), shift)
        asked = description.overlap / 200 * (self.input_spec.width or 0)
        self.halo = int(np.clip(round_up(max(reach, asked), 8), MIN_HALO, MAX_HALO))

    def try_variant(self, samples: Sequence[np.ndarray], digest: str) -> str:
        """Switches to this device's fast variant if it agrees on the samples. Otherwise returns why not.

        `digest` is the hash of the model's file.
        """
        path = variant_path(self.path, VARIANT_OF_DEVICE[self.device])
        if not path.is_file():
            return f"there is no {path.name} beside the model (optimisemodel makes one)"
        try:
            session = open_session(path, self.device, self.threads, half=True)
            made_for = json.loads(session.get_modelmeta().custom_metadata_map.get(VARIANT_KEY, "{}"))
            if made_for.get("source") != digest:
                return f"{path.name} was made from another model file (optimisemodel makes a new one)"
            if not self.scaling.equals(InputScaling(**made_for["feed"])):
                return f"{path.name} was made for another SCALE, MEAN or STD"
            agreement = self.agreement(session, samples)
        except Exception as error:  # Whatever is wrong with a variant, the model itself still works.
            return f"{path.name} does not run ({error})"
        if not agreement.passed:
            return f"{path.name} differs too much from float32 on this image ({agreement})"
        # Dropping the float32 session frees its memory.
        self.variant, self.session, self.variant_agreement = session, None, agreement
        return ""

    def agreement(self, variant: Any, samples: Sequence[np.ndarray]) -> Agreement:
        chips = [sample[: self.input_spec.height, : self.input_spec.width] for sample in samples]
        meaning, size = self.output_spec.meaning, self.input_spec.batch
        groups = [chips[start : start + size] for start in range(0, len(chips), size)]
        with ThreadPoolExecutor(LANES) as lanes:
            scores = [score for found in lanes.map(self.scores, groups) for score in found]
            fast = [labels for found in lanes.map(partial(self.variant_labels, variant), groups) for labels in found]
        exact = [decide(score, meaning, self.description.threshold) for score in scores]
        return compare(
            exact, fast, None if meaning == "labels" else [probabilities(score, meaning) for score in scores]
        )

    def label(self, pixels: np.ndarray, confidence: bool = False) -> list[np.ndarray]:
        """The winning channel of each of (rows, columns, channels) pixels, and on request its probability."""
        while True:
            tile = self.tile or max(pixels.shape[:2])
            try:
                return self._label_in_tiles(pixels, tile, confidence)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if tile < 2 * MIN_TILE or (self.input_spec.height and self.input_spec.width):
                    raise LandsightError(
                        f"The {self.device} ran out of memory even with the smallest tiles. Close other programs, "
                        "or use another DEVICE."
                    ) from None
                self.tile = round_up(tile / 2, self.description.stride)

    def _label_in_tiles(self, pixels: np.ndarray, tile: int, confidence: bool) -> list[np.ndarray]:
        results = [np.empty(pixels.shape[:2], dtype) for dtype in ("uint8", "float32")[: 1 + confidence]]
        sides = zip(pixels.shape[:2], (self.input_spec.height, self.input_spec.width), strict=True)
        stride = self.description.stride
        down, across = (
            cuts(length, fixed, self.halo, min(stride, 8), even=False)
            if fixed
            else cuts(length, tile, self.halo, stride)
            for length, fixed in sides
        )
        places = list(product(down, across))
        for start in range(0, len(places), self.input_spec.batch):
            group = places[start : start + self.input_spec.batch]
            tiles = [pixels[rows.seen, columns.seen] for rows, columns in group]
            for (rows, columns), layers in zip(group, self._label_tiles(tiles, confidence), strict=True):
                for result, layer in zip(results, layers, strict=True):
                    result[rows.kept, columns.kept] = layer[rows.crop, columns.crop]
        return results

    def _label_tiles(self, tiles: list[np.ndarray], confidence: bool) -> list[list[np.ndarray]]:
        if self.variant is not None:
            return [[labels] for labels in self.variant_labels(self.variant, tiles)]
        results = []
        for scores in self.scores(tiles):
            labels = decide(scores, self.output_spec.meaning, self.description.threshold)
            odds = (
                [np.take_along_axis(probabilities(scores, self.output_spec.meaning), labels[None], 0)[0]]
                if confidence
                else []
            )
            results.append([labels, *odds])
        return results

    def scores(self, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The float32 graph's (channels, rows, columns) output for each tile."""
        results = []
        for group, batch in self.batches(tiles):
            output = self.session.run([self.output_spec.name], {self.input_spec.name: self.scaled(batch)})[0]
            axis = self.output_spec.channel_axis
            results += self._unpadded(np.moveaxis(output, axis, 1) if axis else output[:, None], group, batch)
        return results

    def variant_labels(self, variant: Any, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
        results = []
        for group, batch in self.batches(tiles):
            results += self._unpadded(variant.run(None, {variant.get_inputs()[0].name: batch})[0], group, batch)
        return results

    def batches(self, tiles: Sequence[np.ndarray]) -> list[tuple[Sequence[np.ndarray], np.ndarray]]:
        """Groups of tiles, each also as one NHWC array, mirrored out to a size that the graph takes."""
        size, batches = self.input_spec.batch, []
        for group in (tiles[start : start + size] for start in range(0, len(tiles), size)):
            height, width = (
                fixed or round_up(max(tile.shape[axis] for tile in group), self._multiple)
                for axis, fixed in enumerate((self.input_spec.height, self.input_spec.width))
            )
            padded = [_mirrored(tile, height, width) for tile in group]
            batches.append(
                (group, np.stack(padded + padded[-1:] * (size - len(group))) if size > 1 else padded[0][None])
            )
        return batches

    def _unpadded(self, output: np.ndarray, tiles: Sequence[np.ndarray], batch: np.ndarray) -> list[np.ndarray]:
        shrink = self.output_spec.shrink
        if output.shape[-2:] != tuple(-(-side // shrink) for side in batch.shape[1:3]):
            raise LandsightError(
                f"For a tile of {list(batch.shape[1:3])} pixels the model returns {list(output.shape)}, "
                "which cannot be laid over it. Export the model with a fixed input size."
            )
        if shrink > 1:
            output = output.repeat(shrink, -2).repeat(shrink, -1)
        return [layers[..., : tile.shape[0], : tile.shape[1]] for layers, tile in zip(output, tiles, strict=False)]

    def scaled(self, batch: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(batch, 3, 1).astype(np.float32, order="C")
        planes *= np.array(self.scaling.gain, np.float32)[:, None, None]
        planes += np.array(self.scaling.bias, np.float32)[:, None, None]
        return self._graph_input(np.moveaxis(planes, 1, 3))

    def _graph_input(self, batch: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(
            batch if self.input_spec.channels_last else np.moveaxis(batch, 3, 1), self.input_spec.dtype
        )


def _mirrored(tile: np.ndarray, height: int, width: int) -> np.ndarray:
    missing = [(0, height - tile.shape[0]), (0, width - tile.shape[1]), (0, 0)]
    return np.ascontiguousarray(tile) if tile.shape[:2] == (height, width) else np.pad(tile, missing, "symmetric")


def _reach(first: np.ndarray, second: np.ndarray, shift: int) -> int:
    """How far into a tile its border changes the scores. `second` saw the same strip from `shift` further on."""
    change = np.abs(first[..., shift:] - second[..., :-shift]).mean((0, 1))
    change = change[: len(change) // 2]
    spread = first.std((1, 2)).mean()
    affected = np.flatnonzero(change > 0.01 * spread + 1e-6)
    return int(affected[-1]) + 1 if len(affected) else 0
