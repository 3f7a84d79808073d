"""Makes a model's fast variants, INT8 for the CPU and float16 for CUDA, and keeps those that pass the check."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from ..errors import LandsightError
from ..language import tr
from ..progress import Progress
from ..quantisation.calibration import emphasis_of
from ..quantisation.half_precision import to_float16
from ..quantisation.quantising import int8_candidates, simplified
from ..runtime.resume import file_hash
from .check_chips import MOST_CHECKED, rarest_first
from .description import KEY, Description
from .messages import VariantReport
from .network import VARIANT_KEY, VARIANT_OF_DEVICE, Network, variant_path
from .sessions import open_session
from .variant_graph import PIXELS, give_labels, load_for_labels, take_pixels

_LEAST_CHIPS_TO_SPLIT = 4  # into some to calibrate on and others to check on
# So many calibration chips show what the network's widest layers see. The others add variety at less cost.
_CHIPS_WITH_HALO = 8
_TIMINGS = 3  # the best of them counts


def write_described(source: Path, description: Description, target: Path) -> None:
    """Writes a self-contained copy of a model, with any external weights inside, that carries this description."""
    model = onnx.load(source)
    known = {entry.key: entry.value for entry in model.metadata_props}
    ours = description.to_metadata()
    # What the author wrote for other tools stays as it is.
    helper.set_model_props(model, ours | known | {KEY: ours[KEY]})
    try:
        onnx.save(model, target)
    except ValueError as error:
        raise LandsightError(
            tr("{source} is too large for one ONNX file, whose limit is 2 GB: {error}", source=source.name, error=error)
        ) from None


def make_variants(network: Network, samples: Sequence[np.ndarray], progress: Progress) -> dict[str, VariantReport]:
    """Writes beside a configured network's file the variants that pass the check, and reports on each.

    `samples` are (rows, columns, channels) chips of the imagery, of the network's `chip_shape`.
    """
    calibration_chips, check_chips = _divided(samples, network)
    trials = _Trials(network, check_chips)
    candidates = {"int8": _int8_candidates(network, calibration_chips), "fp16": _float16_candidates(network)}
    reports: dict[str, VariantReport] = {}
    for kind, graphs in candidates.items():
        try:
            reports[kind] = trials.write_first_that_passes(kind, graphs)
        except OSError:
            raise
        except Exception as error:  # A graph that the converters cannot handle just goes without this variant.
            reports[kind] = VariantReport(passed=False, problem=f"{type(error).__name__}: {error}")
        if not reports[kind]["passed"]:
            variant_path(network.path, kind).unlink(missing_ok=True)
        progress.report(len(reports) / len(candidates))
    return reports


def _divided(samples: Sequence[np.ndarray], network: Network) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Divides chips into some to calibrate on and others to check on, so that both get the rare classes.

    A class that calibration misses has its values cut off.
    """
    labels = [network.label(chip)[0] for chip in network.without_halo(samples)]
    chips = [samples[index] for index in rarest_first(labels)]
    if len(chips) < _LEAST_CHIPS_TO_SPLIT:
        return chips, chips
    with_halo, others = chips[::2][:_CHIPS_WITH_HALO], chips[::2][_CHIPS_WITH_HALO:]
    return with_halo + network.without_halo(others), chips[1::2][:MOST_CHECKED]


def _int8_candidates(network: Network, chips: Sequence[np.ndarray]) -> Iterator[onnx.ModelProto]:
    model, _ = load_for_labels(network.path, network.input_spec, network.output_spec)
    model = simplified(model)
    take_pixels(model, network.input_spec, network.scaling)
    chips = network.cropped(chips)
    labels = [network.label(chip)[0][..., None] for chip in chips]
    feeds = [{PIXELS: batch} for _, batch in network.batches(chips)]
    emphasis = emphasis_of([batch[..., 0] for _, batch in network.batches(labels)])
    description = network.description
    for candidate in int8_candidates(model, feeds, emphasis):
        coarse = bool(description.architecture)
        give_labels(candidate, network.input_spec, network.output_spec, description.threshold, coarse)
        yield candidate


def _float16_candidates(network: Network) -> Iterator[onnx.ModelProto]:
    model, _ = load_for_labels(network.path, network.input_spec, network.output_spec)
    model = to_float16(model)
    # The scaling stays in float32, since raw values may be too large for float16.
    take_pixels(model, network.input_spec, network.scaling)
    give_labels(model, network.input_spec, network.output_spec, network.description.threshold)
    yield model


class _Trials:
    """Checks a network's variants on some chips, on which float32 runs only once."""

    def __init__(self, network: Network, chips: Sequence[np.ndarray]) -> None:
        self._network = network
        self._chips = chips
        self._scores = network.checked_scores(chips)
        self._made_for = json.dumps({"source": file_hash(network.path), "feed": asdict(network.scaling)})

    def write_first_that_passes(self, kind: str, candidates: Iterable[onnx.ModelProto]) -> VariantReport:
        """Writes and checks one after another. If none passes, the file and the report are the last one's."""
        path = variant_path(self._network.path, kind)
        for candidate in candidates:
            helper.set_model_props(candidate, {VARIANT_KEY: self._made_for})
            onnx.save(candidate, path)
            report = self._trial(path, kind)
            if report["passed"]:
                break
        return report

    def _trial(self, path: Path, kind: str) -> VariantReport:
        """Checks a variant's file against float32, and times it if it is the one for the network's device."""
        network = self._network
        session = open_session(path, "cpu" if kind == "int8" else network.device, network.threads, half=True)
        agreement = network.agreement(session, self._scores, self._chips)
        speed_up = None
        # Float16 on a CPU shows what it computes, but not how fast a GPU is.
        if agreement.passed and kind == VARIANT_OF_DEVICE[network.device]:
            [tile] = network.cropped(self._chips[:1])
            exact = _best_seconds(lambda: network.label(tile))
            speed_up = exact / _best_seconds(lambda: network.variant_labels(session, [tile]))
        return VariantReport(
            overall=agreement.overall, by_channel=agreement.by_channel, passed=agreement.passed, speed_up=speed_up
        )


def _best_seconds(run: Callable[[], object]) -> float:
    timings = []
    for _ in range(_TIMINGS):
        start = time.perf_counter()
        run()
        timings.append(time.perf_counter() - start)
    return min(timings)
