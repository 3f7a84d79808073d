"""A model at work: pixels of any size in, labels out. It needs only numpy and onnxruntime."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..arithmetic import round_up
from ..errors import LandsightError
from ..language import tr
from ..options import MIN_TILE
from ..runtime.cards import Card, find_card
from ..runtime.service import LANES
from . import card_memory, enlarging, probing
from .agreement import Agreement, compare
from .check_chips import ChipShape, chosen_for_check
from .description import KEY
from .graph_facts import GraphFacts, read_graph_facts
from .other_tools import class_names, describe_model, legend_from
from .sessions import CudaUnavailable, gist_of, has_cuda, is_out_of_memory, open_session
from .signature import InputScaling, OutputSpec, decide, input_candidates, meaning_of, probabilities
from .tiling import CPU_TILE, Cut, cuts

_Item = TypeVar("_Item")

VARIANT_KEY = "landsight_variant"  # in a variant's metadata: which model and scaling it was made for
VARIANT_OF_DEVICE = {"cpu": "int8", "cuda": "fp16"}
# Tiles of a fixed size start on multiples of at most this, since a longer stride would waste much of each tile.
_FIXED_TILE_STRIDE = 8
_REAL_CHIP_WIDTH = 128  # of the piece of real imagery that helps to tell what the scores mean
_USABLE_SHARE = 0.85  # of a card's free memory; CUDA itself and the screen need the rest
_MOST_SCORES = 2**27  # for one tile on the CPU, so that a model with very many classes gets smaller tiles
# A model with one of these among its classes gives every pixel a class.
_BACKGROUND_NAMES = ("background", "bg", "other", "others", "none", "unlabeled", "unlabelled", "clutter", "배경")


def variant_path(model: Path, kind: str) -> Path:
    """Where a model's int8 or fp16 variant lies: beside it, as forest.int8.onnx lies beside forest.onnx."""
    return model.with_name(f"{model.stem}.{kind}.onnx")


class Network:
    """A model in ONNX Runtime. Open it, `configure` it for the imagery, optionally `try_variant`, then `label`.

    `device` is auto, cpu or cuda. With auto, `fallback` says why CUDA was not used, unless this machine has neither an
    NVIDIA card nor a build with CUDA. `bands` is how many the user has chosen, for a graph that leaves that free.
    """

    output_spec: OutputSpec
    scaling: InputScaling
    halo: int
    variant_agreement: Agreement  # set together with `variant`

    def __init__(self, path: Path, device: str, threads: int, bands: int = 0) -> None:
        self.path = path
        self.threads = threads
        self.card: Card | None = None if device == "cpu" else find_card()
        self.fallback = ""
        self.variant: Any = None  # the fast variant's session, once it is in use
        self.tile_limit: int | None = None  # the longest side of a tile that fits in memory
        self._tensor_sizes: card_memory.TensorSizes | None = None
        if device == "cuda" or (device == "auto" and (has_cuda() or self.card)):
            try:
                self._open("cuda", bands)
                return
            except Exception as error:  # If it is the model's fault, the CPU will say so.
                reason = tr("the first run on CUDA failed ({reason})", reason=gist_of(str(error)))
                self.fallback = str(error) if isinstance(error, CudaUnavailable) else reason
        self._open("cpu", bands)
        if device == "cuda":
            raise LandsightError(
                tr(
                    "DEVICE=cuda, but {fallback}. Run Landsight > Check environment, or use DEVICE=auto or cpu.",
                    fallback=self.fallback,
                )
            )

    @property
    def _card_memory(self) -> int | None:
        """How many bytes of the card to use, if that is known."""
        if self.card is None or not self.card.free_memory:
            return None
        return int(_USABLE_SHARE * self.card.free_memory)

    def _open(self, device: str, bands: int) -> None:
        """Loads the model on a device, and finds out its input and output."""
        self.device = device
        self.session = open_session(self.path, device, self.threads, memory=self._card_memory)
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        if VARIANT_KEY in self.metadata:
            raise LandsightError(
                tr(
                    "{path} is a fast variant. Choose the main model beside it; the variant is then used by itself.",
                    path=self.path.name,
                )
            )
        inputs = [(node.name, node.type, node.shape) for node in self.session.get_inputs()]
        self.description, self.side_files = describe_model(self.path, self.metadata, inputs[0][0] if inputs else "")
        tile = self.description.tile
        candidates = [
            replace(candidate, height=candidate.height or tile, width=candidate.width or tile)
            for candidate in input_candidates(inputs, bands or len(self.description.bands))
        ]
        self.input_spec, self.output_spec = probing.find_signature(self.session, candidates)
        # Landsight's own architectures are known to take any size, and to return probabilities.
        self.graph_facts = GraphFacts()
        self._size_multiple = 1
        if not self.description.architecture:
            self.graph_facts = read_graph_facts(self.path, self.input_spec.name, self.output_spec.name)
            if not probing.takes_any_size(self.session, self.input_spec, self.output_spec):
                self._size_multiple = self.description.stride
        self._class_names: dict[int, str] | list[str] = {}
        if KEY not in self.metadata:
            index = [node.name for node in self.session.get_outputs()].index(self.output_spec.name)
            self._class_names = class_names(self.path, self.metadata, self.input_spec.name, index)

    def configure(self, scaling: InputScaling, samples: Sequence[np.ndarray]) -> None:
        """Settles the scaling, what the output means, and the halo. `samples` are (rows, columns, channels) chips."""
        self.scaling = scaling
        description = self.description
        if description.architecture and description.halo is not None:
            # Landsight trained this model, so nothing has to be measured.
            self.output_spec = replace(self.output_spec, meaning="probabilities")
            self.halo = description.halo
        else:
            self._measure(samples)
        self._limit_tiles()

    def _measure(self, samples: Sequence[np.ndarray]) -> None:
        """Finds out what the output of another tool's model covers and means, and how far the model looks."""
        input_spec = self.input_spec
        if input_spec.height and input_spec.height == input_spec.width:
            self.output_spec = probing.cropped_or_shrunken(
                self._own_output, input_spec.height, self.output_spec, samples
            )
        stride = self.description.stride
        strip, shifted_strip, shift = probing.shifted_strips(input_spec, self.output_spec.margin, stride, samples)
        [real] = self.cropped([samples[0][: len(strip), :_REAL_CHIP_WIDTH]])
        first, second, on_real = map(self._own_output, (strip, shifted_strip, real))
        meaning = meaning_of([first, second, on_real], self.graph_facts.last_operator)
        if self._class_names:
            channels = None if meaning == "labels" else self.output_spec.channels
            self.description = replace(self.description, classes=legend_from(self._class_names, channels))
        names = {entry.name.strip("_ ").casefold() for entry in self.description.classes.values()}
        if meaning == "independent" and names.intersection(_BACKGROUND_NAMES):
            meaning = "probabilities"
        self.output_spec = replace(self.output_spec, meaning=meaning)
        first, second = (self._on_pixels(output, strip.shape[:2]) for output in (first, second))
        self.halo = probing.halo_for(probing.reach(first, second, shift), self.description.overlap, input_spec)

    @property
    def unused_names(self) -> list[str]:
        """The class names that the model lists, if they could not be paired with its channels."""
        return [] if self.description.classes else [str(name) for name in self._class_names]

    def _limit_tiles(self) -> None:
        """Sets `tile_limit` for the graph that is in use."""
        if self.input_spec.height or self.input_spec.width:
            return
        if self.device == "cpu":
            self.tile_limit = round_up(math.sqrt(_MOST_SCORES / self.output_spec.channels), self.description.stride)
            return
        try:
            self._tensor_sizes = self._tensor_sizes or card_memory.measure_tensors(self.path, self.input_spec)
        except Exception:  # Some graphs run only on CUDA. They get the tiles of a CPU.
            self.tile_limit = CPU_TILE
            return
        bytes_per_value = 4 if self.variant is None else 2
        model_bytes = self.path.stat().st_size
        self.tile_limit = card_memory.largest_tile(self._tensor_sizes, self._card_memory, model_bytes, bytes_per_value)

    @property
    def chip_shape(self) -> ChipShape:
        """The shape of the chips on which a variant is made and checked."""
        return ChipShape.of(self.input_spec, self.halo, self.output_spec.margin)

    def try_variant(self, chips: Sequence[np.ndarray], count: int, digest: str) -> str:
        """Switches to this device's fast variant if it agrees on `count` of the chips. Otherwise returns why not.

        `digest` is the hash of the model's file.
        """
        path = variant_path(self.path, VARIANT_OF_DEVICE[self.device])
        try:
            session = open_session(path, self.device, self.threads, half=True, memory=self._card_memory)
            made_for = json.loads(session.get_modelmeta().custom_metadata_map.get(VARIANT_KEY, "{}"))
            if made_for.get("source") != digest:
                return tr("{path} was made from another model file (optimisemodel makes a new one)", path=path.name)
            if not self.scaling.equals(InputScaling(**made_for["feed"])):
                return tr("{path} was made for another SCALE, MEAN or STD", path=path.name)
            if len(chips) > count:
                first_look = self._in_lanes(partial(self.variant_labels, session), self.without_halo(chips))
                chips = [chips[index] for index in chosen_for_check(first_look, count)]
            agreement = self.agreement(session, self.checked_scores(chips), chips)
        except Exception as error:  # Whatever is wrong with a variant, the model itself still works.
            return tr("{path} does not run ({error})", path=path.name, error=error)
        if not agreement.passed:
            return tr(
                "{path} differs too much from float32 on this image ({agreement})", path=path.name, agreement=agreement
            )
        self.variant = session
        self.variant_agreement = agreement
        self.session = None  # Dropping the float32 session frees its memory.
        self._limit_tiles()
        return ""

    def checked_scores(self, chips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The float32 graph's output on the kept part of each of (rows, columns, channels) chips."""
        return self._kept(self._in_lanes(self.scores, chips))

    def agreement(self, variant: Any, scores: Sequence[np.ndarray], chips: Sequence[np.ndarray]) -> Agreement:
        """Compares a variant's session with the `checked_scores` of the same chips."""
        fast = self._kept(self._in_lanes(partial(self.variant_labels, variant), chips))
        meaning = self.output_spec.meaning
        exact = [decide(score, meaning, self.description.threshold) for score in scores]
        if meaning == "labels":
            return compare(exact, fast, None)
        return compare(exact, fast, [probabilities(score, meaning) for score in scores])

    def without_halo(self, chips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Only the kept part of each chip, which is quicker to run. A model of fixed size gains nothing by that."""
        if self.input_spec.has_fixed_size:
            return list(chips)
        return [chip[self.chip_shape.kept(*chip.shape[:2])] for chip in chips]

    def _kept(self, outputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        parts = (self.chip_shape.kept(*output.shape[-2:]) for output in outputs)
        return [output[..., rows, columns] for output, (rows, columns) in zip(outputs, parts, strict=True)]

    def _in_lanes(
        self, run: Callable[[Sequence[np.ndarray]], list[np.ndarray]], chips: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Runs a graph on chips, several batches at a time, and returns its output for each chip."""
        groups = _in_groups(self.cropped(chips), self.input_spec.batch)
        with ThreadPoolExecutor(LANES) as lanes:
            return list(chain.from_iterable(lanes.map(run, groups)))

    def cropped(self, chips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The chips as tiles: with the margin that the model crops, and cut down where its size is fixed."""
        return [self._with_margin(chip)[: self.input_spec.height, : self.input_spec.width] for chip in chips]

    def _with_margin(self, pixels: np.ndarray) -> np.ndarray:
        margin = self.output_spec.margin
        return np.pad(pixels, [(margin, margin), (margin, margin), (0, 0)], "symmetric") if margin else pixels

    def label(self, pixels: np.ndarray, confidence: bool = False) -> list[np.ndarray]:
        """The winning channel of each of (rows, columns, channels) pixels, and on request its probability.

        When memory runs out, it halves the tiles and tries again. The smaller size holds for later calls too.
        """
        longest = max(pixels.shape[:2])
        while True:
            tile = min(longest, self.tile_limit or longest)
            try:
                return self._label_in_tiles(pixels, tile, confidence)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if tile < 2 * MIN_TILE or self.input_spec.has_fixed_size:
                    raise LandsightError(
                        tr(
                            "The {device} ran out of memory even with the smallest tiles. Close other programs, or "
                            "use another DEVICE.",
                            device=self.device,
                        )
                    ) from None
                self.tile_limit = round_up(tile / 2, self.description.stride)

    def _label_in_tiles(self, pixels: np.ndarray, tile: int, confidence: bool) -> list[np.ndarray]:
        height, width = pixels.shape[:2]
        results: list[np.ndarray] = [np.empty((height, width), np.uint8)]
        if confidence:
            results.append(np.empty((height, width), np.float32))
        down = self._cuts(height, self.input_spec.height, tile)
        across = self._cuts(width, self.input_spec.width, tile)
        padded = self._with_margin(pixels)
        extra = 2 * self.output_spec.margin
        for group in _in_groups(list(product(down, across)), self.input_spec.batch):
            tiles = [
                padded[rows.seen.start : rows.seen.stop + extra, columns.seen.start : columns.seen.stop + extra]
                for rows, columns in group
            ]
            for (rows, columns), layers in zip(group, self._label_tiles(tiles, confidence), strict=True):
                for result, layer in zip(results, layers, strict=True):
                    result[rows.kept, columns.kept] = layer[rows.crop, columns.crop]
        return results

    def _cuts(self, length: int, fixed_side: int | None, tile: int) -> list[Cut]:
        stride = self.description.stride
        if fixed_side:
            labelled_side = fixed_side - 2 * self.output_spec.margin
            return cuts(length, labelled_side, self.halo, min(stride, _FIXED_TILE_STRIDE), even=False)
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
        """The float32 graph's (channels, rows, columns) output for each tile, with one value for each pixel."""
        results = []
        for group, batch in self.batches(tiles):
            results += self._unpadded(self._run(batch), group, batch)
        return results

    def _own_output(self, tile: np.ndarray) -> np.ndarray:
        """The (channels, rows, columns) output for one padded tile, just as the graph gives it."""
        return self._run(self._batch_of([tile]))[0]

    def _run(self, batch: np.ndarray) -> np.ndarray:
        [output] = self.session.run([self.output_spec.name], {self.input_spec.name: self.scaled(batch)})
        axis = self.output_spec.channel_axis
        return np.moveaxis(output, axis, 1) if axis else output[:, None]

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
        """Splits a batch's output into an array of each tile's own size, less the margin that the model crops."""
        output = self._on_pixels(output, batch.shape[1:3])
        extra = 2 * self.output_spec.margin
        return [
            layers[..., : tile.shape[0] - extra, : tile.shape[1] - extra]
            for layers, tile in zip(output, tiles, strict=False)
        ]

    def _on_pixels(self, output: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """Enlarges an output for tiles of `size`, whose last axes are rows and columns, to one value for each pixel."""
        output_spec = self.output_spec
        shape = tuple(side - 2 * output_spec.margin for side in size)
        if output.shape[-2:] == shape:
            return output
        if not np.allclose(output.shape[-2:], np.divide(shape, output_spec.shrink), atol=0.99):
            raise LandsightError(
                tr(
                    "For a tile of {size} pixels the model returns {shape}, which cannot be laid over it. Export the "
                    "model with a fixed input size.",
                    size=list(size),
                    shape=list(output.shape),
                )
            )
        corners = enlarging.has_aligned_corners(self.input_spec, output_spec)
        # Variants of format 1 return coarse labels too.
        if output_spec.meaning == "labels" or output.dtype.kind != "f":
            return enlarging.repeated(output, shape, corners)
        return enlarging.interpolated(output, shape, corners)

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
