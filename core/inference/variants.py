"""Makes a model's fast variants, INT8 for the CPU and float16 for CUDA, and keeps those that pass the check."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Sequence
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
from ..quantisation.quantising import int8_candidates
from ..runtime.resume import file_hash
from .description import KEY, Description
from .messages import VariantReport
from .network import VARIANT_KEY, VARIANT_OF_DEVICE, Network, variant_path
from .sessions import open_session
from .variant_graph import load_for_labels, wrap

_LEAST_CHIPS_TO_SPLIT = 4  # into some to calibrate on and others to check on
_TIMINGS = 3  # the best of them counts

# Turns a float32 graph into candidates for one kind of variant, the fastest first.
_Converter = Callable[[onnx.ModelProto], Iterable[onnx.ModelProto]]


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

    `samples` are (rows, columns, channels) chips of the imagery.
    """
    chips, labels = _rarest_first(network.cropped(samples), network)
    # A variant is checked on other chips than it was calibrated on, where there are enough.
    if len(chips) >= _LEAST_CHIPS_TO_SPLIT:
        check_chips = chips[1::2]
        chips = chips[::2]
        labels = labels[::2]
    else:
        check_chips = chips
    made_for = json.dumps({"source": file_hash(network.path), "feed": asdict(network.scaling)})
    # The graph is calibrated in float32, whatever floats it was written in.
    feed_type = np.uint8 if network.input_spec.dtype == "uint8" else np.float32
    feeds = [{network.input_spec.name: network.scaled(batch).astype(feed_type)} for _, batch in network.batches(chips)]
    emphasis = emphasis_of([batch[..., 0] for _, batch in network.batches(labels)])
    converters: dict[str, _Converter] = {
        "int8": lambda model: int8_candidates(model, feeds, emphasis),
        "fp16": lambda model: [to_float16(model)],
    }
    reports: dict[str, VariantReport] = {}
    for kind, convert in converters.items():
        try:
            reports[kind] = _write_first_that_passes(network, kind, convert, made_for, check_chips)
        except OSError:
            raise
        except Exception as error:  # A graph that the converters cannot handle just goes without this variant.
            reports[kind] = VariantReport(passed=False, problem=f"{type(error).__name__}: {error}")
        if not reports[kind]["passed"]:
            variant_path(network.path, kind).unlink(missing_ok=True)
        progress.report(len(reports) / len(converters))
    return reports


def _write_first_that_passes(
    network: Network, kind: str, convert: _Converter, made_for: str, chips: Sequence[np.ndarray]
) -> VariantReport:
    """Writes and checks one candidate after another. If none passes, the file and the report are the last one's."""
    path = variant_path(network.path, kind)
    model, scores = load_for_labels(network.path, network.input_spec, network.output_spec)
    for candidate in convert(model):
        wrap(
            candidate,
            scores,
            input_spec=network.input_spec,
            output_spec=network.output_spec,
            scaling=network.scaling,
            threshold=network.description.threshold,
        )
        helper.set_model_props(candidate, {VARIANT_KEY: made_for})
        onnx.save(candidate, path)
        report = _trial(network, path, kind, chips)
        if report["passed"]:
            break
    return report


def _rarest_first(chips: Sequence[np.ndarray], network: Network) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Orders chips by how much they hold of rare classes, so that every other chip still finds each class.

    Also returns their (rows, columns, 1) labels. A class that calibration misses has its values cut off.
    """
    labels = [network.label(chip)[0][..., None] for chip in chips]
    counts = np.array([np.bincount(found.ravel(), minlength=256) for found in labels])
    shares_of_class = counts / counts.sum(0).clip(1)
    order = np.argsort(-shares_of_class.sum(1), kind="stable")
    return [chips[index] for index in order], [labels[index] for index in order]


def _trial(network: Network, path: Path, kind: str, chips: Sequence[np.ndarray]) -> VariantReport:
    """Checks a variant's file against float32, and times it if it is the one for the network's device."""
    device = "cpu" if kind == "int8" else network.device
    session = open_session(path, device, network.threads, half=True)
    agreement = network.agreement(session, chips)
    speed_up = None
    # Float16 on a CPU shows what it computes, but not how fast a GPU is.
    if kind == VARIANT_OF_DEVICE[network.device]:
        exact = _best_seconds(lambda: network.label(chips[0]))
        fast = _best_seconds(lambda: network.variant_labels(session, chips[:1]))
        speed_up = exact / fast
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
