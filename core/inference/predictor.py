"""The parent's handle on a model in its worker process, made ready for one image."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Grid, Window
from ..geo.ground import pixel_size
from ..language import tr
from ..legend import MAX_CLASSES, Entry, Legend, complete
from ..package import SHIPPED_MODEL
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..runtime.cards import find_card
from ..runtime.engine import cores
from ..runtime.imports import CHECK
from ..runtime.resume import file_hash
from ..runtime.service import ChildStopped, Service
from .band_choice import choose_bands, choose_from_sets
from .check_chips import ChipShape
from .description import Description
from .imagery import Imagery, NoValidPixels, grid_at, require_fine_enough
from .input_scaling import IMAGENET_MEAN, IMAGENET_STD, input_scaling_for, scaling_text, takes_raw_values
from .messages import Configure, Configured, Label, Open, Opened, TryVariant, VariantTried
from .network import VARIANT_OF_DEVICE, variant_path
from .other_tools import HUGGING_FACE_INPUT
from .plausibility import doubts_about
from .radiometry import Levels, byte_stretch, given_levels, levels_for
from .signature import OutputSpec
from .stacks import choose_learnt_bands

# The imagery is judged by chips from all over it: about an eighth of its pixels, within these limits.
SAMPLE_SIDE = 192
MIN_SAMPLES = 4
_MAX_SAMPLES = 16
_PIXELS_PER_SAMPLED_PIXEL = 8


@dataclass(frozen=True)
class ModelSettings:
    """What the user says about a model. Anything given overrules the model's own metadata."""

    model: Path | str | None = None  # None: the shipped one, wherever this machine has it
    bands: tuple[int, ...] = ()  # the image's band for each channel, counted from 1
    device: str = "auto"  # auto, cpu or cuda
    fast: bool = True  # use the INT8 or float16 variant, if it passes the check
    # The model takes (value / scale - mean) / std.
    scale: float | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    pixel_size: float | None = None  # metres
    value_range: tuple[float, ...] = ()  # the raw values that become 0 and 255, in place of the radiometric rule

    @property
    def path(self) -> Path:
        """The model's file."""
        return Path(self.model) if self.model else SHIPPED_MODEL


class Predictor:
    """Starts a worker process and opens a model in it. Use it in a `with` block, which stops the worker.

    Get an image's `imagery_of`, `configure` the model for it, and then `label` its pixels.
    """

    # Set by `configure`:
    output_spec: OutputSpec
    halo: int
    chip_shape: ChipShape
    precision: str  # fast or exact

    def __init__(
        self,
        settings: ModelSettings,
        progress: Progress = SILENT,
        threads: int | None = None,
        worker: Service | None = None,
    ) -> None:
        if not settings.path.is_file():
            raise LandsightError(
                tr("The model {path} does not exist. Choose an .onnx file, or leave MODEL empty.", path=settings.path)
            )
        self._settings = settings
        # The file is hashed while the worker loads it.
        with ThreadPoolExecutor(1) as meanwhile:
            digest = meanwhile.submit(file_hash, settings.path)
            self.service, opened = _open(worker or inference_worker(), settings, threads or cores(), progress)
        try:
            self.digest = digest.result()
            self.device = opened.device
            self.input_spec = opened.input_spec
            self.description = _with_usual_scaling(_overruled(opened.description, settings), opened, progress)
        except BaseException:
            self.service.stop()
            raise
        for file in opened.side_files:
            progress.info(tr("The model's settings were read from {file}.", file=file))
        if opened.fallback:
            _log_fallback(opened, progress)

    def __enter__(self) -> Predictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.service.stop()

    def imagery_of(self, raster: Raster, progress: Progress = SILENT) -> Imagery:
        """Works out how to read a raster for this model: which bands, at what pixel size, in what range of values."""
        description = self.description
        channels = self.input_spec.channels
        if description.band_sets:
            bands = choose_from_sets(raster, self._settings.bands, description.bands, description.band_sets)
        elif description.architecture:
            bands = choose_learnt_bands(raster, self._settings.bands, description)
        else:
            bands = choose_bands(raster, self._settings.bands, description.bands, channels)
        progress.info(_bands_text(bands, description))
        present = [band for band in bands if band]
        grid = self._grid_for(raster, progress)
        if takes_raw_values(description):
            if description.scale and description.scale < 1 and raster.dtype(present).kind != "f":
                raise LandsightError(
                    tr(
                        "SCALE divides the pixel values, and {scale:g} would enlarge them. To multiply by {scale:g}, "
                        "give {inverse:.6g}.",
                        scale=description.scale,
                        inverse=1 / description.scale,
                    )
                )
            dtype = "uint8" if raster.dtype(present) == np.uint8 else "float32"
            return Imagery(raster, bands, grid, levels=None, dtype=dtype)
        stretch = description.stretch or byte_stretch(channels)
        if self._settings.value_range:
            levels: Levels | None = given_levels(self._settings.value_range, len(present))
        else:
            levels = levels_for(raster, bands, stretch, progress, description.bands)
        if levels:
            progress.info(levels.rule.translated)
        zero_is_empty = bool(description.architecture) and stretch.black_is_empty
        return Imagery(raster, bands, grid, levels=levels, dtype="uint8", zero_is_empty=zero_is_empty)

    def _grid_for(self, raster: Raster, progress: Progress) -> Grid:
        """The raster's grid at the model's pixel size."""
        description = self.description
        remedy = tr(
            "Use finer imagery, or make a model for this imagery with Landsight > Learn from a few labels "
            "(landsight:learn) or Train a model (landsight:train)."
        )
        if not description.architecture:
            remedy += tr(" To run it anyway, set PIXEL_SIZE.")
        require_fine_enough(raster, description.pixel_size, remedy)
        grid = grid_at(raster, description.pixel_size)
        if description.pixel_size and pixel_size(raster.grid) is None:
            progress.warn(
                tr(
                    "{raster} has no CRS, so its pixels are taken to be the model's {pixel_size:g} m.",
                    raster=raster.name,
                    pixel_size=description.pixel_size,
                )
            )
        elif grid != raster.grid:
            progress.info(
                tr("Resampled to the model's pixel size, {pixel_size:g} m.", pixel_size=description.pixel_size)
            )
        return grid

    def configure(self, imagery: Imagery, progress: Progress = SILENT, area: Window | None = None) -> Imagery:
        """Settles what the output means and which variant runs. Returns the imagery with its nodata fill set."""
        chips_in_image = imagery.grid.height * imagery.grid.width // SAMPLE_SIDE**2
        count = int(np.clip(chips_in_image // _PIXELS_PER_SAMPLED_PIXEL, MIN_SAMPLES, _MAX_SAMPLES))
        try:
            samples, fill = imagery.sample(count, SAMPLE_SIDE, progress, area)
        except NoValidPixels as error:
            # An empty sheet in a batch gets an empty map, as from NDVI.
            progress.warn(str(error))
            samples = [np.zeros((SAMPLE_SIDE, SAMPLE_SIDE, self.input_spec.channels), imagery.dtype)]
            fill = ()
        stretch = self.description.stretch
        # Only of imagery in an orthophoto's tones is it known what it should look like.
        if stretch and stretch.tone and imagery.dtype == "uint8":
            names = [name if band else "" for name, band in zip(self.description.bands, imagery.bands, strict=True)]
            for doubt in doubts_about(samples, names, imagery.raster.name):
                progress.warn(doubt)
        scaling = input_scaling_for(self.description, self.input_spec, imagery.dtype)
        configured = self.service.call(Configure(samples=samples, scaling=scaling), progress)
        self.output_spec = configured.output_spec
        self.halo = configured.halo
        self.chip_shape = configured.chip_shape
        self.description = replace(self.description, classes=configured.classes)
        if not self.description.architecture:
            self._log_reading(configured, progress)
        tried = VariantTried(agreement="", why_exact="", tile_limit=configured.tile_limit)
        if self._settings.fast:
            path = variant_path(self._settings.path, VARIANT_OF_DEVICE[self.device])
            if not path.is_file():
                why = tr("there is no {path} beside the model (optimisemodel makes one)", path=path.name)
                tried = replace(tried, why_exact=why)
            elif fill:
                tried = self._try_variant(imagery, progress, area)
        self.precision = "fast" if tried.agreement else "exact"
        self._log_precision(tried, progress)
        return replace(imagery, fill=fill)

    def _try_variant(self, imagery: Imagery, progress: Progress, area: Window | None) -> VariantTried:
        shape = self.chip_shape
        whole, halo = imagery.grid.whole, max(shape.halo)
        area = area or whole
        pixels = math.prod(area.shape)
        # A run sees beyond a mask, so the chips do too.
        seen = Window(area.top - halo, area.left - halo, area.height + 2 * halo, area.width + 2 * halo)
        chips, _ = imagery.sample(shape.count_to_read(pixels), shape.side, progress, seen.intersection(whole))
        return self.service.call(TryVariant(chips, shape.count_to_check(pixels), self.digest), progress)

    def _log_precision(self, tried: VariantTried, progress: Progress) -> None:
        if tried.why_exact:
            # The map is right either way, so this is no warning.
            progress.info(tr("Running exact (float32) instead of fast, because {reason}.", reason=tried.why_exact))
        if self.device == "cuda" and tried.tile_limit:
            progress.info(
                tr("Tiles of up to {tile_limit} pixels fit on the graphics card.", tile_limit=tried.tile_limit)
            )
        variant = ""
        if tried.agreement:
            number_type = "INT8" if self.device == "cpu" else "float16"
            variant = f" ({number_type}; {tried.agreement})"
        progress.info(
            tr(
                "Device: {device}. Precision: {precision}{variant}.",
                device=self.device,
                precision=self.precision,
                variant=variant,
            )
        )

    def _log_reading(self, configured: Configured, progress: Progress) -> None:
        """Says how another tool's model is read."""
        output = configured.output_spec
        progress.info(scaling_text(self.description, self.input_spec))
        if output.margin:
            progress.info(tr("The model leaves out {margin} pixels on each side of a tile.", margin=output.margin))
        if output.others:
            progress.info(
                tr(
                    "The map is the model's output {output}. Not used: {others}.",
                    output=output.name,
                    others=", ".join(output.others),
                )
            )
        if configured.unused_names:
            progress.warn(
                tr(
                    "The model has {channels} classes, but names {count}: {unused_names}. The classes are numbered "
                    "instead.",
                    channels=output.channels,
                    count=len(configured.unused_names),
                    unused_names=", ".join(configured.unused_names),
                )
            )

    def label(self, pixels: np.ndarray, confidence: bool = False, progress: Progress = SILENT) -> list[np.ndarray]:
        """The winning channel of each of (rows, columns, channels) pixels, and on request its probability."""
        return self.service.call(Label(pixels, confidence), progress).layers

    def legend(self) -> Legend:
        """The class of each channel, in order. A model that returns labels may have any number."""
        named = self.description.classes
        channels = self.output_spec.channels
        if self.output_spec.meaning == "labels":
            return complete(range(1, MAX_CLASSES), named)
        if self.output_spec.meaning == "independent":
            return complete(range(1, channels + 2), {channels + 1: _background(channels + 1)}, named)
        if channels == 1 and len(named) < 2:
            # A single channel tells one class from everything else.
            name = next((entry.name for entry in named.values()), "Foreground")
            return complete((1, 2), {1: _background(1), 2: Entry(2, name, "")})
        if self.description.architecture:
            return named
        return complete(range(1, max(channels, 2) + 1), named)


def _background(value: int) -> Entry:
    return Entry(value, "Background", "#e6e6e6")


def _bands_text(bands: tuple[int, ...], description: Description) -> str:
    """Says for the log which bands are used."""
    text = tr("Image bands, in the model's order: {bands}.", bands=", ".join(str(band) for band in bands if band))
    if not description.bands or not all(description.bands):
        return text
    used = [name for name, band in zip(description.bands, bands, strict=True) if band]
    return tr("{text} They are taken as {used}.", text=text, used=", ".join(used))


def _overruled(description: Description, settings: ModelSettings) -> Description:
    """The description, with whatever the user has set in place of the model's own values."""
    for name, value in (("SCALE", settings.scale), ("PIXEL_SIZE", settings.pixel_size)):
        if value is not None and not value > 0:
            raise LandsightError(
                tr(
                    "{name} must be above 0, not {value:g}. Leave it unset to use the model's own.",
                    name=name,
                    value=value,
                )
            )
    return replace(
        description,
        scale=settings.scale or description.scale,
        mean=settings.mean or description.mean,
        std=settings.std or description.std,
        pixel_size=settings.pixel_size or description.pixel_size,
    )


def inference_worker() -> Service:
    """A worker for a `Predictor`. Its process starts at the first call, or earlier with `start`."""
    return Service("inference.worker", "ONNX Runtime", packages=("onnxruntime",))


def _open(service: Service, settings: ModelSettings, threads: int, progress: Progress) -> tuple[Service, Opened]:
    """Opens the model in a worker. If CUDA ends the worker, `auto` starts another for the CPU."""
    request = Open(model=settings.path, device=settings.device, threads=threads, bands=len(settings.bands))
    try:
        return service, service.call(request, progress)
    except BaseException as error:
        service.stop()
        # cuDNN ends the whole process when one of its libraries is missing.
        if not isinstance(error, ChildStopped) or settings.device != "auto":
            raise
    service, opened = _open(inference_worker(), replace(settings, device="cpu"), threads, progress)
    return service, replace(opened, fallback=tr("CUDA crashed while it started"), card=find_card())


def _log_fallback(opened: Opened, progress: Progress) -> None:
    """Says why the CPU is used. That is a warning only where there is a card that could be made to work."""
    message = tr("Running on the CPU, because {fallback}.", fallback=opened.fallback)
    if opened.card and not opened.card.is_too_old:
        progress.warn(
            tr("{message} {check} to use the {card}.", message=message, check=tr(CHECK), card=opened.card.name)
        )
    elif opened.card:
        progress.info(tr("Running on the CPU, because the {card} is too old for CUDA.", card=opened.card.name))
    else:
        progress.info(message)


def _with_usual_scaling(description: Description, opened: Opened, progress: Progress) -> Description:
    """Gives a model that states no scaling the one that its family always has, if it is of such a family."""
    is_stated = description.scale or description.mean or description.std or opened.side_files
    if is_stated or "model_type" in opened.metadata:
        return description
    if opened.imagenet_family and opened.input_spec.channels == len(IMAGENET_MEAN):
        progress.info(
            tr(
                "This is a model from {imagenet_family}, so it gets ImageNet's MEAN and STD.",
                imagenet_family=opened.imagenet_family,
            )
        )
        return replace(description, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    if opened.input_spec.name == HUGGING_FACE_INPUT:
        progress.warn(
            tr(
                "This model seems to be from Hugging Face, but its preprocessor_config.json is not beside it. Most "
                "such models need MEAN and STD. Put that file beside the model, or give them."
            )
        )
    return description
