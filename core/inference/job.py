"""Segments a whole raster: windows with a halo go to the worker, and their labels to the map and the journal."""

from __future__ import annotations

import hashlib
import threading
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..arithmetic import round_up
from ..errors import LandsightError
from ..geo.grid import TILE, Window
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.polygon_reference import PolygonReference
from ..labels.reference import Reference
from ..labels.window_labels import WindowLabels, classes_of
from ..options import MAX_TILE, MIN_TILE
from ..progress import SILENT, Progress
from ..rasters.raster import Raster, combined
from ..rasters.resampling import nearest, source_window
from ..rasters.writing import ClassWriter, class_storage, measure_writer
from ..runtime.cluster import Cluster, worker_threads
from ..runtime.engine import run_tasks
from ..runtime.resume import Journal, file_hash, file_stamps, work_folder
from ..runtime.service import LANES
from .imagery import Imagery
from .predictor import ModelSettings, Predictor
from .tiling import default_tile

_MAX_NATIVE_SIDE = 4096
_INSIDE = ClassMap({0: LOWEST_CLASS - 1}, others=1)
_EMPTY = 255  # in place of a channel


@dataclass(frozen=True)
class Outcome:
    device: str
    precision: str


@dataclass(frozen=True)
class _Labeller:
    """The window function. Its result is a compressed record, for the network and for the journal alike."""

    settings: ModelSettings
    imagery: Imagery
    halo: int
    stride: int
    confidence: bool
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, task: tuple[Window, WindowLabels | None]) -> tuple[bytes, str, str]:
        (window, mask), imagery, native = task, self.imagery, self.imagery.raster.grid
        inside = None if mask is None else classes_of(mask) >= LOWEST_CLASS
        if inside is not None and not inside.any():
            return b"", "", ""
        seen = self._with_halo(source_window(window, native, imagery.grid))
        source = source_window(seen, imagery.grid, native)
        cells = imagery.read_native(source)
        valid = combined([inside, None if cells.valid is None else cells.valid[window.within(source)]])
        if valid is not None and not valid.any():
            return b"", "", ""
        predictor, progress = _predictor_for(self)
        layers = predictor.label(imagery.pixels(cells, source, seen), self.confidence, progress)
        layers = [np.ascontiguousarray(nearest(layer, seen, imagery.grid, window, native)) for layer in layers]
        if valid is not None:
            for layer, empty in zip(layers, (_EMPTY, np.nan), strict=False):
                np.copyto(layer, layer.dtype.type(empty), where=~valid)
        return zlib.compress(b"".join(layer.tobytes() for layer in layers), 1), predictor.device, predictor.precision

    def _with_halo(self, window: Window) -> Window:
        top, left = ((start - self.halo) // self.stride * self.stride for start in (window.top, window.left))
        bottom, right = (round_up(end + self.halo, self.stride) for end in (window.bottom, window.right))
        seen = Window(top, left, bottom - top, right - left).intersection(self.imagery.grid.whole)
        assert seen is not None
        return seen


# One predictor per run and process. The run's own process registers its; a cluster worker opens one on first use.
_predictors: dict[str, tuple[Predictor, Progress]] = {}
_opening = threading.Lock()


def _predictor_for(labeller: _Labeller) -> tuple[Predictor, Progress]:
    with _opening:
        if labeller.token not in _predictors:
            with ExitStack() as stack:
                predictor = stack.enter_context(Predictor(labeller.settings, threads=worker_threads()))
                predictor.configure(labeller.imagery)
                stack.pop_all()
            _predictors[labeller.token] = predictor, SILENT
        return _predictors[labeller.token]


def _release(token: str) -> None:
    with _opening:
        if token in _predictors:
            _predictors.pop(token)[0].service.stop()


def _require_same_model(settings: ModelSettings, digest: str) -> None:
    if file_hash(settings.path) != digest:
        raise LandsightError(f"Its {settings.path} is another model.")


def segment(
    raster: Raster,
    settings: ModelSettings,
    output: Path,
    confidence: Path | None = None,
    mask: Reference | None = None,
    tile: int | None = None,
    progress: Progress = SILENT,
    cluster: Cluster | None = None,
    run_name: str = "",
) -> Outcome:
    """`run_name` keeps apart the journals of runs that are otherwise the same."""
    if tile is not None and not MIN_TILE <= tile <= MAX_TILE:
        raise LandsightError(f"TILE_SIZE must be from {MIN_TILE} to {MAX_TILE} pixels, not {tile}.")
    if confidence and settings.fast:
        progress.info(
            "Running exact (float32): CONFIDENCE needs probabilities, and the fast variants give only labels."
        )
        settings = replace(settings, fast=False)
    with ExitStack() as stack:
        # With a cluster, this machine only inspects the model; each worker picks its own device and variant.
        local = replace(settings, device="cpu", fast=False) if cluster else settings
        predictor = stack.enter_context(Predictor(local, progress))
        imagery = predictor.imagery_of(raster, progress)
        area = mask.area if mask else raster.grid.whole
        imagery = predictor.configure(imagery, progress, source_window(area, raster.grid, imagery.grid))
        if confidence and predictor.output_spec.meaning == "labels":
            raise LandsightError(
                "This model returns labels without scores, so it has no CONFIDENCE. Leave that output out."
            )
        labeller = _Labeller(settings, imagery, predictor.halo, predictor.description.stride, bool(confidence))
        digest = predictor.digest
        if cluster:
            predictor.service.stop()
            cluster.require_on_each_worker(_require_same_model, settings, digest)
            stack.callback(cluster.on_each_worker, _release, labeller.token)
        else:
            _predictors[labeller.token] = predictor, progress.quiet()
            stack.callback(_release, labeller.token)

        side = tile or default_tile(predictor.device, predictor.halo, predictor.precision == "fast")
        windows = _windows(imagery, area, side, exact=tile is not None)
        state = [digest, settings, imagery, predictor.device, predictor.precision, bool(confidence), _mask_state(mask)]
        journal = stack.enter_context(Journal(work_folder(run_name, file_stamps(raster.files), windows, state)))
        used: set[tuple[str, str]] = set()
        resumed = 0

        def replayed() -> Iterator[bytes]:
            nonlocal resumed
            for resumed, record in enumerate(journal.replay(), 1):
                progress.report(resumed / len(windows))
                yield record

        def computed() -> Iterator[bytes]:
            left = windows[resumed:]
            if resumed:
                progress.info(f"Resuming: {resumed} of {len(windows)} windows were finished by an earlier run.")
            tasks = zip(left, mask.labels_in(left, _INSIDE) if mask else [None] * len(left), strict=True)
            rest = progress.part(resumed / len(windows), 1)
            for _, (record, *how) in run_tasks(labeller, tasks, rest, cluster, count=len(left), threads=LANES + 1):
                journal.add(record)
                used.update([(how[0], how[1])] * bool(record))
                yield record

        _write(
            predictor, imagery, settings, zip(windows, chain(replayed(), computed()), strict=True), output, confidence
        )
    devices, precisions = zip(*(used or {(predictor.device, predictor.precision)}), strict=True)
    return Outcome("+".join(sorted(set(devices))), "+".join(sorted(set(precisions))))


def _windows(imagery: Imagery, area: Window, tile: int, exact: bool) -> list[Window]:
    """On the raster's own grid: whole output tiles, of about equal size, unless the user's size is to be exact."""
    native, grid = imagery.raster.grid, imagery.grid
    sides = []
    for length, ratio in ((native.height, native.height / grid.height), (native.width, native.width / grid.width)):
        most = min(tile * ratio, max(_MAX_NATIVE_SIDE, tile))
        sides.append(round_up(most, 32) if exact else round_up(length / np.ceil(length / most), TILE))
    return imagery.raster.windows_with_data(area, (sides[0], sides[1]))


def _mask_state(mask: Reference | None) -> object:
    if isinstance(mask, PolygonReference):
        return hashlib.sha256(mask.outlines.columns.tobytes() + mask.outlines.rows.tobytes()).hexdigest()
    return mask and (mask.raster, file_stamps(mask.raster.files))


def _write(
    predictor: Predictor,
    imagery: Imagery,
    settings: ModelSettings,
    records: Iterator[tuple[Window, bytes]],
    output: Path,
    confidence: Path | None,
) -> None:
    legend, grid = predictor.legend(), imagery.raster.grid
    dtype, nodata = class_storage(legend)
    classes = np.full(256, nodata, dtype)
    classes[: len(legend)] = list(legend)
    open_ended, seen = predictor.output_spec.meaning == "labels", np.zeros(256, bool)
    about = {
        "method": "segmentation network",
        "source": imagery.raster.name,
        "model": settings.path.name,
        "bands": ",".join(map(str, imagery.bands)),
        "scaling": imagery.levels.rule if imagery.levels else "none",
    }
    with ExitStack() as stack:
        writer = stack.enter_context(ClassWriter(output, grid, legend, about))
        odds_writer = confidence and stack.enter_context(measure_writer(confidence, grid, about))
        for window, record in records:
            if record:
                data, size = zlib.decompress(record), window.height * window.width
                writer.write(window, _recoded(data[:size], classes).reshape(window.shape))
                if odds_writer:
                    odds_writer.write(window, np.frombuffer(data, np.float32, offset=size).reshape(window.shape))
                if open_ended:
                    seen[np.frombuffer(data, np.uint8, size)] = True
        if open_ended:
            last = max([1, *predictor.description.classes, *(np.flatnonzero(seen[:_EMPTY]) + 1)])
            writer.name_classes({value: entry for value, entry in legend.items() if value <= last})


def _recoded(channels: bytes, classes: np.ndarray) -> np.ndarray:
    if classes.dtype == np.uint8:
        return np.frombuffer(channels.translate(classes.tobytes()), np.uint8)  # far quicker than indexing
    return classes.take(np.frombuffer(channels, np.uint8))
