"""The parent's handle on a model in its worker process, made ready for one image."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import LandsightError
from ..geo.grid import Window
from ..geo.ground import pixel_size
from ..legend import MAX_CLASSES, Entry, Legend, complete
from ..package import SHIPPED_MODEL
from ..progress import SILENT, Progress
from ..rasters.raster import Raster
from ..runtime.engine import cores
from ..runtime.resume import file_hash
from ..runtime.service import Service
from .band_choice import choose_bands
from .description import Description, read_description
from .imagery import Imagery, NoValidPixels, grid_at, require_fine_enough
from .radiometry import byte_stretch, levels_for
from .signature import InputScaling, InputSpec, OutputSpec

SAMPLE_SIDE = 192
MAX_SAMPLES = 16


@dataclass(frozen=True)
class ModelSettings:
    """What the user says about a model. Anything given overrules the model's own metadata."""

    model: Path | None = None  # None: the shipped one, wherever this machine has it
    bands: tuple[int, ...] = ()
    device: str = "auto"
    fast: bool = True
    scale: float | None = None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    pixel_size: float | None = None

    @property
    def path(self) -> Path:
        return self.model or SHIPPED_MODEL


class Predictor:
    output_spec: OutputSpec
    halo: int
    precision: str

    def __init__(self, settings: ModelSettings, progress: Progress = SILENT, threads: int | None = None) -> None:
        if not settings.path.is_file():
            raise LandsightError(
                f"The model {settings.path} does not exist. Choose an .onnx file, or leave MODEL empty."
            )
        self._settings, self.service = settings, Service("inference.worker", "ONNX Runtime")
        try:
            given = {"model": str(settings.path), "device": settings.device, "threads": threads or cores()}
            with ThreadPoolExecutor(1) as meanwhile:
                digest = meanwhile.submit(file_hash, settings.path)
                reply, _ = self.service.call("open", (), progress, **given)
            self.digest = digest.result()
            self.device: str = reply["device"]
            self.input_spec = InputSpec(**reply["intake"])
            self.description = _overruled(read_description(reply["metadata"], settings.path.name), settings)
        except BaseException:
            self.service.stop()
            raise
        if reply["fallback"]:
            progress.warn(f"Running on the CPU, because {reply['fallback']}.")

    def __enter__(self) -> Predictor:
        return self

    def __exit__(self, *_: object) -> None:
        self.service.stop()

    def imagery_of(self, raster: Raster, progress: Progress = SILENT) -> Imagery:
        description, channels = self.description, self.input_spec.channels
        bands = choose_bands(raster, self._settings.bands, description.bands, channels)
        progress.info(f"Image bands, in the model's order: {', '.join(map(str, bands))}.")
        remedy = "Use finer imagery, or make a model for this imagery with Landsight > Train a model (landsight:train)."
        remedy += "" if description.architecture else " To run it anyway, set PIXEL_SIZE."
        require_fine_enough(raster, description.pixel_size, remedy)
        grid = grid_at(raster, description.pixel_size)
        if description.pixel_size and pixel_size(raster.grid) is None:
            progress.warn(
                f"{raster.name} has no CRS, so its pixels are taken to be the model's {description.pixel_size:g} m."
            )
        elif grid != raster.grid:
            progress.info(f"Resampled to the model's pixel size, {description.pixel_size:g} m.")
        if description.scale is not None:
            if description.scale < 1 and raster.dtype(bands).kind != "f":
                raise LandsightError(
                    f"SCALE divides the pixel values, and {description.scale:g} would enlarge them. "
                    f"To multiply by {description.scale:g}, give {1 / description.scale:.6g}."
                )
            return Imagery(raster, bands, grid, None, "uint8" if raster.dtype(bands) == np.uint8 else "float32")
        levels = levels_for(raster, bands, description.stretch or byte_stretch(channels), progress)
        if levels:
            progress.info(levels.rule)
        return Imagery(
            raster, bands, grid, levels, "uint8", zero_is_empty=bool(description.architecture) and channels > 2
        )

    def configure(self, imagery: Imagery, progress: Progress = SILENT, area: Window | None = None) -> Imagery:
        """Settles what the output means and which variant runs. Returns the imagery with its nodata fill set."""
        count = int(np.clip(imagery.grid.height * imagery.grid.width // SAMPLE_SIDE**2 // 8, 4, MAX_SAMPLES))
        try:
            samples, fill = imagery.sample(count, SAMPLE_SIDE, progress, area)
        except NoValidPixels as error:
            # An empty sheet in a batch gets an empty map, as from NDVI.
            progress.warn(str(error))
            samples, fill = [np.zeros((SAMPLE_SIDE, SAMPLE_SIDE, self.input_spec.channels), imagery.dtype)], ()
        scaling = asdict(input_scaling_for(self.description, self.input_spec, imagery.dtype))
        given = {"feed": scaling, "fast": self._settings.fast, "digest": self.digest}
        reply, _ = self.service.call("configure", samples, progress, **given)
        self.output_spec, self.halo = OutputSpec(**reply["answer"]), reply["halo"]
        self.precision = "fast" if reply["checked"] else "exact"
        if reply["why_exact"]:
            progress.warn(f"Running exact (float32) instead of fast, because {reply['why_exact']}.")
        variant = f" ({'INT8' if self.device == 'cpu' else 'float16'}; {reply['checked']})" if reply["checked"] else ""
        progress.info(f"Device: {self.device}. Precision: {self.precision}{variant}.")
        return replace(imagery, fill=fill)

    def label(self, pixels: np.ndarray, confidence: bool = False, progress: Progress = SILENT) -> list[np.ndarray]:
        return self.service.call("label", [pixels], progress, confidence=confidence)[1]

    def legend(self) -> Legend:
        """The class of each channel, in order. A model that returns labels may have any number."""
        named, channels = self.description.classes, self.output_spec.channels
        if self.output_spec.meaning == "labels":
            return complete(range(1, MAX_CLASSES), named)
        if channels == 1 and len(named) < 2:
            name = next((entry.name for entry in named.values()), "Foreground")
            return complete((1, 2), {1: Entry(1, "Background", "#e6e6e6"), 2: Entry(2, name, "")})
        return named if self.description.architecture else complete(range(1, max(channels, 2) + 1), named)


def _overruled(description: Description, settings: ModelSettings) -> Description:
    for name, value in (("SCALE", settings.scale), ("PIXEL_SIZE", settings.pixel_size)):
        if value is not None and not value > 0:
            raise LandsightError(f"{name} must be above 0, not {value:g}. Leave it unset to use the model's own.")
    given = {name: value for name in ("scale", "mean", "std", "pixel_size") if (value := getattr(settings, name))}
    return replace(description, **given)


def input_scaling_for(description: Description, input_spec: InputSpec, dtype: str) -> InputScaling:
    def by_channel(values: tuple[float, ...], default: float, name: str) -> np.ndarray:
        if len(values) not in (0, 1, input_spec.channels):
            raise LandsightError(
                f"{name} has {len(values)} values, but the model takes {input_spec.channels} "
                "channels. Give one, or one each."
            )
        return np.broadcast_to(values or default, input_spec.channels).astype(float)

    mean, std = by_channel(description.mean, 0, "MEAN"), by_channel(description.std, 1, "STD")
    if not (std > 0).all():
        raise LandsightError(f"Every STD must be above 0, but they are {std.tolist()}.")
    scale = description.scale or (1 if input_spec.dtype == "uint8" else 255)
    return InputScaling(dtype, (1 / scale / std).tolist(), (-mean / std).tolist())
