"""A model at work: pixels of any size in, labels out. It needs only numpy and onnxruntime."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..arithmetic import divide_up, round_up
from ..errors import LandsightError
from ..options import MIN_TILE
from ..runtime.service import LANES
from . import probing
from .agreement import Agreement, compare
from .description import Description, read_description
from .sessions import CudaUnavailable, is_out_of_memory, open_session
from .signature import InputScaling, OutputSpec, choose_output, decide, meaning_of, probabilities, read_input_spec
from .tiling import Cut, cuts

_Item = TypeVar("_Item")

VARIANT_KEY = "landsight_variant"  # in a variant's metadata: which model and scaling it was made for
VARIANT_OF_DEVICE = {"cpu": "int8", "cuda": "fp16"}
# Tiles of a fixed size start on multiples of at most this, since a longer stride would waste much of each tile.
_FIXED_TILE_STRIDE = 8
_REAL_CHIP_WIDTH = 128  # of the piece of real imagery that helps to tell what the scores mean


def variant_path(model: Path, kind: str) -> Path:
    """Where a model's int8 or fp16 variant lies: beside it, as forest.int8.onnx lies beside forest.onnx."""
    return model.with_name(f"{model.stem}.{kind}.onnx")


class Network:
    """A model in ONNX Runtime. Open it, `configure` it for the imagery, optionally `try_variant`, then `label`.

    `device` is auto, cpu or cuda. With auto, `fallback` says why CUDA was not used.
    """

    output_spec: OutputSpec
    scaling: InputScaling
    halo: int
    variant_agreement: Agreement  # set together with `variant`

    def __init__(self, path: Path, device: str, threads: int) -> None:
        self.path = path
        self.threads = threads
        self.device = "cpu" if device == "cpu" else "cuda"
        self.fallback = ""
        self.variant: Any = None  # the fast variant's session, once it is in use
        self._tile_limit: int | None = None  # set after running out of memory
        try:
            self._open()
        except CudaUnavailable as error:
            if device == "cuda":
                raise LandsightError(
                    f"DEVICE=cuda, but {error}. Run Landsight > Check environment, or use DEVICE=auto or cpu."
                ) from None
            self.device = "cpu"
            self.fallback = str(error)
            self._open()

    def _open(self) -> None:
        """Loads the model on `self.device`, and finds out its input and output."""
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
        self.output_spec = self._first_run()
        # Landsight's own architectures are known to take any size.
        any_size = bool(self.description.architecture) or probing.takes_any_size(
            self.session, self.input_spec, self.output_spec
        )
        self._size_multiple = 1 if any_size else self.description.stride

    def _first_run(self) -> OutputSpec:
        size = probing.trial_size(self.input_spec)
        try:
            outputs = probing.outputs_for_zeros(self.session, self.input_spec, size)
        except Exception as error:
            # A missing cuDNN shows at the first run, not before.
            if self.device == "cuda":
                raise CudaUnavailable(f"the first run on CUDA failed ({str(error)[:400]})") from None
            raise LandsightError(
                f"The model fails on a tile of {size[0]} x {size[1]} pixels. If it takes one size only, "
                f"export it with that size fixed. ONNX Runtime says: {error}"
            ) from None
        return choose_output(outputs, self.input_spec, size)

    def configure(self, scaling: InputScaling, samples: Sequence[np.ndarray]) -> None:
        """Settles the scaling, what the scores mean, and the halo. `samples` are (rows, columns, channels) chips."""
        self.scaling = scaling
        description = self.description
        if description.architecture and description.halo is not None:
            # Landsight trained this model, so nothing has to be measured.
            self.output_spec = replace(self.output_spec, meaning="probabilities")
            self.halo = description.halo
            return
        strip, shifted_strip, shift = probing.shifted_strips(self.input_spec, description.stride, samples)
        height, width = strip.shape[:2]
        [first] = self.scores([strip])
        [second] = self.scores([shifted_strip])
        [real] = self.scores([samples[0][:height, : min(width, _REAL_CHIP_WIDTH)]])
        self.output_spec = replace(self.output_spec, meaning=meaning_of([first, second, real]))
        self.halo = probing.halo_for(probing.reach(first, second, shift), description.overlap, self.input_spec)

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
        self.variant = session
        self.variant_agreement = agreement
        self.session = None  # Dropping the float32 session frees its memory.
        return ""

    def agreement(self, variant: Any, samples: Sequence[np.ndarray]) -> Agreement:
        """Compares a variant's session with float32 on (rows, columns, channels) chips."""
        groups = _in_groups(self.cropped(samples), self.input_spec.batch)
        with ThreadPoolExecutor(LANES) as lanes:
            scores = list(chain.from_iterable(lanes.map(self.scores, groups)))
            fast = list(chain.from_iterable(lanes.map(partial(self.variant_labels, variant), groups)))
        meaning = self.output_spec.meaning
        exact = [decide(score, meaning, self.description.threshold) for score in scores]
        if meaning == "labels":
            return compare(exact, fast, None)
        return compare(exact, fast, [probabilities(score, meaning) for score in scores])

    def cropped(self, chips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The chips, cut down to one tile where the model's size is fixed."""
        return [chip[: self.input_spec.height, : self.input_spec.width] for chip in chips]

    def label(self, pixels: np.ndarray, confidence: bool = False) -> list[np.ndarray]:
        """The winning channel of each of (rows, columns, channels) pixels, and on request its probability.

        When memory runs out, it halves the tiles and tries again. The smaller size holds for later calls too.
        """
        while True:
            tile = self._tile_limit or max(pixels.shape[:2])
            try:
                return self._label_in_tiles(pixels, tile, confidence)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if tile < 2 * MIN_TILE or self.input_spec.has_fixed_size:
                    raise LandsightError(
                        f"The {self.device} ran out of memory even with the smallest tiles. Close other programs, "
                        "or use another DEVICE."
                    ) from None
                self._tile_limit = round_up(tile / 2, self.description.stride)

    def _label_in_tiles(self, pixels: np.ndarray, tile: int, confidence: bool) -> list[np.ndarray]:
        height, width = pixels.shape[:2]
        results: list[np.ndarray] = [np.empty((height, width), np.uint8)]
        if confidence:
            results.append(np.empty((height, width), np.float32))
        down = self._cuts(height, self.input_spec.height, tile)
        across = self._cuts(width, self.input_spec.width, tile)
        for group in _in_groups(list(product(down, across)), self.input_spec.batch):
            tiles = [pixels[rows.seen, columns.seen] for rows, columns in group]
            for (rows, columns), layers in zip(group, self._label_tiles(tiles, confidence), strict=True):
                for result, layer in zip(results, layers, strict=True):
                    result[rows.kept, columns.kept] = layer[rows.crop, columns.crop]
        return results

    def _cuts(self, length: int, fixed_side: int | None, tile: int) -> list[Cut]:
        stride = self.description.stride
        if fixed_side:
            return cuts(length, fixed_side, self.halo, min(stride, _FIXED_TILE_STRIDE), even=False)
        return cuts(length, tile, self.halo, stride)

    def _label_tiles(self, tiles: list[np.ndarray], confidence: bool) -> list[list[np.ndarray]]:
        """For each tile, the layers that `label` returns."""
        if self.variant is not None:
            return [[labels] for labels in self.variant_labels(self.variant, tiles)]
        meaning = self.output_spec.meaning
        results = []
        for scores in self.scores(tiles):
            labels = decide(scores, meaning, self.description.threshold)
            layers = [labels]
            if confidence:
                layers.append(np.take_along_axis(probabilities(scores, meaning), labels[None], 0)[0])
            results.append(layers)
        return results

    def scores(self, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The float32 graph's (channels, rows, columns) output for each tile."""
        axis = self.output_spec.channel_axis
        results = []
        for group, batch in self.batches(tiles):
            [output] = self.session.run([self.output_spec.name], {self.input_spec.name: self.scaled(batch)})
            channels_first = np.moveaxis(output, axis, 1) if axis else output[:, None]
            results += self._unpadded(channels_first, group, batch)
        return results

    def variant_labels(self, variant: Any, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The (rows, columns) winning channels for each tile, from a variant's session."""
        results = []
        for group, batch in self.batches(tiles):
            output = variant.run(None, {variant.get_inputs()[0].name: batch})[0]
            results += self._unpadded(output, group, batch)
        return results

    def batches(self, tiles: Sequence[np.ndarray]) -> list[tuple[Sequence[np.ndarray], np.ndarray]]:
        """Groups of tiles, each also as one NHWC array, mirrored out to a size that the graph takes."""
        return [(group, self._batch_of(group)) for group in _in_groups(tiles, self.input_spec.batch)]

    def _batch_of(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        input_spec = self.input_spec
        height = input_spec.height or round_up(max(tile.shape[0] for tile in tiles), self._size_multiple)
        width = input_spec.width or round_up(max(tile.shape[1] for tile in tiles), self._size_multiple)
        padded = [_mirrored(tile, height, width) for tile in tiles]
        if input_spec.batch == 1:
            return padded[0][None]  # without the copy that stacking makes
        # A fixed batch size is filled up with repeats of the last tile.
        repeats = [padded[-1]] * (input_spec.batch - len(tiles))
        return np.stack(padded + repeats)

    def _unpadded(self, output: np.ndarray, tiles: Sequence[np.ndarray], batch: np.ndarray) -> list[np.ndarray]:
        """Splits a batch's output, whose last axes are rows and columns, into an array of each tile's own size."""
        shrink = self.output_spec.shrink
        if output.shape[-2:] != tuple(divide_up(side, shrink) for side in batch.shape[1:3]):
            raise LandsightError(
                f"For a tile of {list(batch.shape[1:3])} pixels the model returns {list(output.shape)}, "
                "which cannot be laid over it. Export the model with a fixed input size."
            )
        if shrink > 1:
            output = output.repeat(shrink, -2).repeat(shrink, -1)
        return [layers[..., : tile.shape[0], : tile.shape[1]] for layers, tile in zip(output, tiles, strict=False)]

    def scaled(self, batch: np.ndarray) -> np.ndarray:
        """An NHWC batch of pixels as the float32 graph takes it."""
        planes = np.moveaxis(batch, 3, 1).astype(np.float32, order="C")
        planes *= np.array(self.scaling.gain, np.float32)[:, None, None]
        planes += np.array(self.scaling.bias, np.float32)[:, None, None]
        return self.input_spec.arranged(np.moveaxis(planes, 1, 3))


def _in_groups(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _mirrored(tile: np.ndarray, height: int, width: int) -> np.ndarray:
    """A tile, extended to this size by mirroring it at its lower and right edges."""
    if tile.shape[:2] == (height, width):
        return np.ascontiguousarray(tile)
    missing = [(0, height - tile.shape[0]), (0, width - tile.shape[1]), (0, 0)]
    return np.pad(tile, missing, "symmetric")
