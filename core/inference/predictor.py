"""The parent's handle on a model in its worker process, made ready for one image."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Grid, Window
from ..geo.ground import pixel_size
from ..legend import MAX_CLASSES, Entry, Legend, complete
from ..package import SHIPPED_MODEL
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..runtime.engine import cores
from ..runtime.resume import file_hash
from ..runtime.service import Service
from .band_choice import choose_bands, choose_from_sets
from .description import Description, read_description
from .imagery import Imagery, NoValidPixels, grid_at, require_fine_enough
from .messages import Configure, Label, Open
from .plausibility import doubts_about
from .radiometry import Levels, byte_stretch, given_levels, levels_for
from .signature import InputScaling, InputSpec, OutputSpec

# A model is tried on chips from all over the image before the run: about an eighth of its pixels, within these limits.
SAMPLE_SIDE = 192
MIN_SAMPLES = 4
MAX_SAMPLES = 16
_PIXELS_PER_SAMPLED_PIXEL = 8


@dataclass(frozen=True)
class ModelSettings:
    """What the user says about a model. Anything given overrules the model's own metadata."""

    model: Path | None = None  # None: the shipped one, wherever this machine has it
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
        return self.model or SHIPPED_MODEL


class Predictor:
    """Starts a worker process and opens a model in it. Use it in a `with` block, which stops the worker.

    Get an image's `imagery_of`, `configure` the model for it, and then `label` its pixels.
    """

    # Set by `configure`:
    output_spec: OutputSpec
    halo: int
    precision: str  # fast or exact

    def __init__(self, settings: ModelSettings, progress: Progress = SILENT, threads: int | None = None) -> None:
        if not settings.path.is_file():
            raise LandsightError(
                f"The model {settings.path} does not exist. Choose an .onnx file, or leave MODEL empty."
            )
        self._settings = settings
        self.service = Service("inference.worker", "ONNX Runtime")
        try:
            request = Open(model=settings.path, device=settings.device, threads=threads or cores())
            # The file is hashed while the worker loads it.
            with ThreadPoolExecutor(1) as meanwhile:
                digest = meanwhile.submit(file_hash, settings.path)
                opened = self.service.call(request, progress)
            self.digest = digest.result()
            self.device = opened.device
            self.input_spec = opened.input_spec
            self.description = _overruled(read_description(opened.metadata, settings.path.name), settings)
        except BaseException:
            self.service.stop()
            raise
        if opened.fallback:
            progress.warn(f"Running on the CPU, because {opened.fallback}.")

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
        else:
            bands = choose_bands(raster, self._settings.bands, description.bands, channels)
        progress.info(_bands_text(bands, description))
        present = [band for band in bands if band]
        grid = self._grid_for(raster, progress)
        if description.scale is not None:
            # With a scale, the model takes the raw values.
            if description.scale < 1 and raster.dtype(present).kind != "f":
                raise LandsightError(
                    f"SCALE divides the pixel values, and {description.scale:g} would enlarge them. "
                    f"To multiply by {description.scale:g}, give {1 / description.scale:.6g}."
                )
            dtype = "uint8" if raster.dtype(present) == np.uint8 else "float32"
            return Imagery(raster, bands, grid, levels=None, dtype=dtype)
        stretch = description.stretch or byte_stretch(channels)
        if self._settings.value_range:
            levels: Levels | None = given_levels(self._settings.value_range, len(present))
        else:
            levels = levels_for(raster, bands, stretch, progress, description.bands)
        if levels:
            progress.info(levels.rule)
        zero_is_empty = bool(description.architecture) and stretch.black_is_empty
        return Imagery(raster, bands, grid, levels=levels, dtype="uint8", zero_is_empty=zero_is_empty)

    def _grid_for(self, raster: Raster, progress: Progress) -> Grid:
        """The raster's grid at the model's pixel size."""
        description = self.description
        remedy = "Use finer imagery, or make a model for this imagery with Landsight > Train a model (landsight:train)."
        if not description.architecture:
            remedy += " To run it anyway, set PIXEL_SIZE."
        require_fine_enough(raster, description.pixel_size, remedy)
        grid = grid_at(raster, description.pixel_size)
        if description.pixel_size and pixel_size(raster.grid) is None:
            progress.warn(
                f"{raster.name} has no CRS, so its pixels are taken to be the model's {description.pixel_size:g} m."
            )
        elif grid != raster.grid:
            progress.info(f"Resampled to the model's pixel size, {description.pixel_size:g} m.")
        return grid

    def configure(self, imagery: Imagery, progress: Progress = SILENT, area: Window | None = None) -> Imagery:
        """Settles what the output means and which variant runs. Returns the imagery with its nodata fill set."""
        chips_in_image = imagery.grid.height * imagery.grid.width // SAMPLE_SIDE**2
        count = int(np.clip(chips_in_image // _PIXELS_PER_SAMPLED_PIXEL, MIN_SAMPLES, MAX_SAMPLES))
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
        request = Configure(samples=samples, scaling=scaling, fast=self._settings.fast, digest=self.digest)
        configured = self.service.call(request, progress)
        self.output_spec = configured.output_spec
        self.halo = configured.halo
        self.precision = "fast" if configured.agreement else "exact"
        if configured.why_exact:
            progress.warn(f"Running exact (float32) instead of fast, because {configured.why_exact}.")
        variant = ""
        if configured.agreement:
            number_type = "INT8" if self.device == "cpu" else "float16"
            variant = f" ({number_type}; {configured.agreement})"
        progress.info(f"Device: {self.device}. Precision: {self.precision}{variant}.")
        return replace(imagery, fill=fill)

    def label(self, pixels: np.ndarray, confidence: bool = False, progress: Progress = SILENT) -> list[np.ndarray]:
        """The winning channel of each of (rows, columns, channels) pixels, and on request its probability."""
        return self.service.call(Label(pixels, confidence), progress).layers

    def legend(self) -> Legend:
        """The class of each channel, in order. A model that returns labels may have any number."""
        named = self.description.classes
        channels = self.output_spec.channels
        if self.output_spec.meaning == "labels":
            return complete(range(1, MAX_CLASSES), named)
        if channels == 1 and len(named) < 2:
            # A single channel tells one class from everything else.
            name = next((entry.name for entry in named.values()), "Foreground")
            return complete((1, 2), {1: Entry(1, "Background", "#e6e6e6"), 2: Entry(2, name, "")})
        if self.description.architecture:
            return named
        return complete(range(1, max(channels, 2) + 1), named)


def _bands_text(bands: tuple[int, ...], description: Description) -> str:
    """Says for the log which bands are used."""
    text = f"Image bands, in the model's order: {', '.join(str(band) for band in bands if band)}."
    if not description.bands or not all(description.bands):
        return text
    used = [name for name, band in zip(description.bands, bands, strict=True) if band]
    return f"{text} They are taken as {', '.join(used)}."


def _overruled(description: Description, settings: ModelSettings) -> Description:
    """The description, with whatever the user has set in place of the model's own values."""
    for name, value in (("SCALE", settings.scale), ("PIXEL_SIZE", settings.pixel_size)):
        if value is not None and not value > 0:
            raise LandsightError(f"{name} must be above 0, not {value:g}. Leave it unset to use the model's own.")
    return replace(
        description,
        scale=settings.scale or description.scale,
        mean=settings.mean or description.mean,
        std=settings.std or description.std,
        pixel_size=settings.pixel_size or description.pixel_size,
    )


def input_scaling_for(description: Description, input_spec: InputSpec, dtype: str) -> InputScaling:
    """Rewrites (value / scale - mean) / std as one gain and one bias for each channel, for tiles in `dtype`."""
    mean = _by_channel(description.mean, input_spec.channels, default=0, name="MEAN")
    std = _by_channel(description.std, input_spec.channels, default=1, name="STD")
    if not (std > 0).all():
        raise LandsightError(f"Every STD must be above 0, but they are {std.tolist()}.")
    # A graph that takes bytes gets them as they are; any other gets 0 to 1.
    default_scale = 1 if input_spec.dtype == "uint8" else 255
    scale = description.scale or default_scale
    return InputScaling(dtype, gain=(1 / scale / std).tolist(), bias=(-mean / std).tolist())


def _by_channel(values: tuple[float, ...], channels: int, default: float, name: str) -> np.ndarray:
    """One value for each channel, from none, one or one each. `name` is the parameter's, for the message."""
    if len(values) not in (0, 1, channels):
        raise LandsightError(
            f"{name} has {len(values)} values, but the model takes {channels} channels. Give one, or one each."
        )
    return np.broadcast_to(values or default, channels).astype(float)
