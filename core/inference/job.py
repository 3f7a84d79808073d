"""Segments a whole raster: windows with a halo go to the worker, and their labels to the map and the journal."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arithmetic import round_up
from ..errors import LandsightError
from ..geo.grid import TILE, Window
from ..geo.session import closing_handles
from ..labels.classmap import LOWEST_CLASS, ClassMap
from ..labels.polygon_reference import PolygonReference
from ..labels.reference import Reference
from ..language import tr
from ..options import MAX_TILE, MIN_TILE
from ..outputs import until_published
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..rasters.resampling import source_window
from ..runtime.cluster import Cluster
from ..runtime.engine import run_tasks
from ..runtime.resume import Journal, file_hash, file_stamps, work_folder
from ..runtime.service import LANES, Service
from .imagery import Imagery
from .labelling import Labeller, register_predictor, release_predictor
from .map_writing import write_map
from .predictor import ModelSettings, Predictor
from .tiling import default_tile

# Imagery much finer than the model is read in windows of at most this side, which bounds the memory.
_MAX_NATIVE_SIDE = 4096
_EXACT_SIDE_MULTIPLE = 32  # even a TILE_SIZE that the user gives is rounded up to this
# How a mask is read: 0 is outside, and any other code is inside.
_INSIDE = ClassMap({0: LOWEST_CLASS - 1}, others=1)


@dataclass(frozen=True)
class Outcome:
    """How a run was computed. Where cluster workers differ, their answers are joined by "+"."""

    device: str  # cpu or cuda
    precision: str  # fast or exact


@closing_handles()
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
    worker: Service | None = None,
) -> Outcome:
    """Maps a raster with a segmentation model, and writes the classes to `output` on the raster's own grid.

    `confidence` gets the probability of each pixel's class. Only pixels inside `mask` are mapped. `tile` is the side
    of a window in the model's pixels. An interrupted run carries on from its journal when it is started again;
    `run_name` keeps apart the journals of runs that are otherwise the same. `worker` is an `inference_worker` that
    the caller has started already.
    """
    if tile is not None and not MIN_TILE <= tile <= MAX_TILE:
        raise LandsightError(
            tr(
                "TILE_SIZE must be from {min_tile} to {max_tile} pixels, not {tile}.",
                min_tile=MIN_TILE,
                max_tile=MAX_TILE,
                tile=tile,
            )
        )
    if confidence and settings.fast:
        progress.info(
            tr("Running exact (float32): CONFIDENCE needs probabilities, and the fast variants give only labels.")
        )
        settings = replace(settings, fast=False)
    with ExitStack() as stack:
        # With a cluster, this machine only inspects the model; each worker picks its own device and variant.
        local = replace(settings, device="cpu", fast=False) if cluster else settings
        predictor = stack.enter_context(Predictor(local, progress, worker=worker))
        # A raster that is cut to an extent is judged and read as the whole, so that it gets the same classes.
        whole = raster.uncut()
        imagery = predictor.imagery_of(whole, progress)
        area = raster.in_file(mask.area if mask else raster.grid.whole)
        sampled = area if mask else whole.grid.whole
        imagery = predictor.configure(imagery, progress, source_window(sampled, whole.grid, imagery.grid))
        if confidence and predictor.output_spec.meaning == "labels":
            raise LandsightError(
                tr("This model returns labels without scores, so it has no CONFIDENCE. Leave that output out.")
            )
        is_fast = predictor.precision == "fast"
        side = tile or default_tile(predictor.device, predictor.halo, is_fast, imagery.grid.height * imagery.grid.width)
        shape = _window_shape(imagery, side, exact=tile is not None)
        labeller = Labeller(
            settings, imagery, halo=predictor.halo, stride=predictor.description.stride, confidence=bool(confidence)
        )
        if whole is not raster:
            labeller = replace(labeller, tile=shape)
        _provide_predictors(stack, labeller, predictor, cluster, progress)

        windows = [raster.from_file(window) for window in whole.windows_with_data(area, shape)]
        state = _run_state(labeller, predictor, mask)
        folder = work_folder(run_name, file_stamps(raster.files), raster.origin, windows, state)
        journal = stack.enter_context(until_published(output, Journal(folder)))
        run = _Run(labeller, raster, windows, mask, journal)
        records = zip(windows, run.records(progress, cluster), strict=True)
        imagery = replace(imagery, raster=raster)
        write_map(records, output, confidence, predictor=predictor, imagery=imagery, model_name=settings.path.name)
    # A run that found every window in its journal has used no device.
    return Outcome(
        device="+".join(sorted(run.devices)) or predictor.device,
        precision="+".join(sorted(run.precisions)) or predictor.precision,
    )


class _Run:
    """Produces each window's record, and notes the devices and precisions that computed them."""

    def __init__(
        self, labeller: Labeller, raster: Raster, windows: list[Window], mask: Reference | None, journal: Journal
    ) -> None:
        self._labeller = labeller
        self._raster = raster
        self._windows = windows
        self._mask = mask
        self._journal = journal
        self.devices: set[str] = set()
        self.precisions: set[str] = set()

    def records(self, progress: Progress, cluster: Cluster | None) -> Iterator[bytes]:
        """In the windows' order: first those that an earlier run left in the journal, then new ones."""
        total = len(self._windows)
        resumed = 0
        for record in self._journal.replay():
            resumed += 1
            progress.report(resumed / total)
            yield record
        if resumed:
            progress.info(
                tr(
                    "Resuming: {resumed} of {total} windows were finished by an earlier run.",
                    resumed=resumed,
                    total=total,
                )
            )
        yield from self._computed(self._windows[resumed:], progress.part(resumed / max(total, 1), 1), cluster)

    def _computed(self, windows: list[Window], progress: Progress, cluster: Cluster | None) -> Iterator[bytes]:
        masks = self._mask.labels_in(windows, _INSIDE) if self._mask else [None] * len(windows)
        tasks = zip(map(self._raster.in_file, windows), masks, strict=True)
        # One thread more than the worker has lanes reads the next window meanwhile.
        for _, result in run_tasks(self._labeller, tasks, progress, cluster, count=len(windows), threads=LANES + 1):
            self._journal.add(result.record)
            if result.record:
                self.devices.add(result.device)
                self.precisions.add(result.precision)
            yield result.record


def _provide_predictors(
    stack: ExitStack, labeller: Labeller, predictor: Predictor, cluster: Cluster | None, progress: Progress
) -> None:
    """Sees that the labeller finds the model wherever it runs, until the stack closes."""
    if cluster:
        predictor.service.stop()
        cluster.require_on_each_worker(_require_same_model, labeller.settings, predictor.digest)
        stack.callback(cluster.on_each_worker, release_predictor, labeller.token)
    else:
        register_predictor(labeller.token, predictor, progress.quiet())
        stack.callback(release_predictor, labeller.token)


def _require_same_model(settings: ModelSettings, digest: str) -> None:
    """Runs on a cluster worker, which the full message names first."""
    if file_hash(settings.path) != digest:
        raise LandsightError(tr("Its {path} is another model.", path=settings.path))


def _window_shape(imagery: Imagery, tile: int, exact: bool) -> tuple[int, int]:
    """The height and width, on the raster's own grid, of windows of about `tile` of the network's pixels a side."""
    native = imagery.raster.grid
    height = _window_side(native.height, imagery.grid.height, tile, exact)
    width = _window_side(native.width, imagery.grid.width, tile, exact)
    return height, width


def _window_side(native_length: int, network_length: int, tile: int, exact: bool) -> int:
    """In native pixels: whole output tiles, in windows of about equal size, unless the user's size is to be exact."""
    native_per_pixel = native_length / network_length
    longest = min(tile * native_per_pixel, max(_MAX_NATIVE_SIDE, tile))
    if exact:
        return round_up(longest, _EXACT_SIDE_MULTIPLE)
    count = np.ceil(native_length / longest)
    return round_up(native_length / count, TILE)


def _run_state(labeller: Labeller, predictor: Predictor, mask: Reference | None) -> list[object]:
    """All that decides a window's record, besides the image's files. A journal serves only a run with the same."""
    return [
        predictor.digest,
        labeller.settings,
        labeller.imagery,
        predictor.device,
        predictor.precision,
        labeller.confidence,
        _mask_state(mask),
    ]


def _mask_state(mask: Reference | None) -> object:
    if mask is None:
        return None
    if isinstance(mask, PolygonReference):
        return hashlib.sha256(mask.outlines.columns.tobytes() + mask.outlines.rows.tobytes()).hexdigest()
    return mask.raster, file_stamps(mask.raster.files)
