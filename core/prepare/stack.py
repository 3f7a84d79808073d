"""Joins satellite products and plain rasters into one image with named bands, on one grid."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import LandsightError
from ..geo.grid import Grid
from ..geo.ground import pixel_size
from ..input_files import on_disk
from ..language import tr
from ..progress import SILENT, Progress
from ..rasters import sensors
from ..rasters.raster import Raster, describe
from .plain_rasters import calibrated, name_bands, name_single_bands, plain_bands
from .product import Product
from .products import find_product, gdal_path, is_band_file
from .stack_vrt import StackBand, stack_xml

AUTO, PLAIN = "auto", "plain"
# The layouts of the bands that each choice of SENSOR may have.
_LAYOUTS = {
    "sentinel2": (sensors.SENTINEL_2,),
    "landsat4": (sensors.LANDSAT_TM,),
    "landsat5": (sensors.LANDSAT_TM,),
    "landsat7": (sensors.LANDSAT_TM,),
    "landsat8": (sensors.LANDSAT_OLI,),
    "landsat9": (sensors.LANDSAT_OLI,),
    "planetscope": (sensors.PLANET_4_BANDS, sensors.PLANET_8_BANDS),
    "kompsat": (sensors.KOMPSAT,),
}
_LONGEST_SIDE = 2**31 - 1  # pixels, in GDAL
_ROUNDING = 1e-6  # of a pixel


@dataclass(frozen=True)
class Stack:
    """Bands on one grid, and the files on disk that they depend on."""

    bands: tuple[StackBand, ...]
    grid: Grid
    files: tuple[str, ...]

    def xml(self) -> str:
        """The text of the stack's VRT."""
        return stack_xml(self.bands, self.grid, self.files)

    def write(self, output: Path, progress: Progress = SILENT) -> None:
        """Writes the VRT, and lists its bands in the log."""
        output.write_text(self.xml(), encoding="utf-8")
        for number, band in enumerate(self.bands, 1):
            progress.info(
                tr(
                    "Band {number} is {name}: band {source_band} of {raster}, scale {scale:g}, offset {offset:g}.",
                    number=number,
                    name=band.name,
                    source_band=band.number,
                    raster=band.raster.name,
                    scale=band.scale,
                    offset=band.offset,
                )
            )


def open_product(path: str | Path) -> Raster | None:
    """The whole product at a path as one raster, or None if there is no product.

    Nothing is written: the raster's path is the text of its VRT, which a cluster's workers can open too.
    """
    product = find_product(path)
    return None if product is None else describe(stack_product(product).xml(), product.name)


def as_imagery(given: Raster) -> Raster:
    """The whole product if a raster is one of its files, and otherwise the raster with the calibration it implies."""
    image = open_product(given.path)
    if image is None:
        return calibrated(given)
    # What the user has set on the layer in QGIS holds for the product.
    hidden = [band.hidden for band in given.bands]
    if len(hidden) != len(image.bands):
        hidden = hidden[:1] * len(image.bands)
    bands = tuple(replace(band, hidden=ranges) for band, ranges in zip(image.bands, hidden, strict=True))
    return replace(image, bands=bands).with_crs(given.grid.crs)


def stack_product(product: Product) -> Stack:
    """All the bands of one product, on the grid of its finest."""
    bands = _product_bands(product)
    return Stack(tuple(bands), _finest_grid(bands), _files(bands, [product]))


def stack_inputs(
    inputs: Sequence[Path | Raster],
    names: Sequence[str] = (),
    sensor: str = AUTO,
    metres: float | None = None,
    progress: Progress = SILENT,
) -> Stack:
    """Stacks products, band files and plain rasters on the grid of the first, with pixels of `metres` if given."""
    scenes = _scenes(inputs, sensor)
    products = [scene for scene in scenes if isinstance(scene, Product)]
    for product in products:
        progress.info(f"{product.name}: {product.summary}.")
    layouts = _LAYOUTS.get(sensor, ())
    singles = [scene for scene in scenes if isinstance(scene, Raster) and len(scene.bands) == 1]
    single_names = iter(name_single_bands(singles, layouts))
    groups = []
    for scene in scenes:
        if isinstance(scene, Product):
            groups.append(_product_bands(scene))
        else:
            own_names = [next(single_names)] if len(scene.bands) == 1 else name_bands(scene, layouts)
            groups.append(plain_bands(scene, own_names))
    bands = _renamed(_with_unique_names(groups), names)
    grid = _finest_grid(groups[0])
    return Stack(tuple(bands), grid if metres is None else _with_pixels_of(grid, metres), _files(bands, products))


def _scenes(inputs: Sequence[Path | Raster], sensor: str) -> list[Product | Raster]:
    """What the inputs hold. Several band files of one product become that product with only those bands."""
    scenes: dict[object, Product | Raster] = {}
    for position, given in enumerate(inputs):
        path = gdal_path(given.path if isinstance(given, Raster) else given)
        product = None if sensor == PLAIN and is_band_file(path) else find_product(path)
        if product is not None and len(inputs) > 1 and is_band_file(path):
            product = _only_file(product, path)
            if product is not None:
                key = (product.name, product.metadata)
                earlier = scenes.get(key)
                bands = earlier.bands if isinstance(earlier, Product) else ()
                scenes[key] = replace(product, bands=tuple(dict.fromkeys(bands + product.bands)))
                continue
        if product is not None:
            scenes[position] = product
        else:
            raster = _open_plain(given)
            scenes[position] = raster if sensor == PLAIN else calibrated(raster)
    return list(scenes.values())


def _only_file(product: Product, path: str) -> Product | None:
    """The product with just the bands in one file. None if it is another band, such as a thermal one.

    Sentinel-2 has a band at several pixel sizes, and the file's own is kept.
    """

    def without_pixel_size(file: str) -> str:
        return re.sub(r"_[126]0m$", "", Path(file).stem).lower()

    bands = [band for band in product.bands if without_pixel_size(band.path) == without_pixel_size(path)]
    return replace(product, bands=tuple(replace(band, path=path) for band in bands)) if bands else None


def _open_plain(given: Path | Raster) -> Raster:
    if isinstance(given, Raster):
        return given
    try:
        return describe(given)
    except LandsightError:
        if os.path.isdir(given) or given.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
            raise LandsightError(
                tr(
                    "{given} holds no Sentinel-2, Landsat, PlanetScope or KOMPSAT product. If its download was cut "
                    "short, get it again. Otherwise give the raster files in it.",
                    given=given.name,
                )
            ) from None
        raise


def _product_bands(product: Product) -> list[StackBand]:
    product.require_files()
    rasters = {path: describe(path) for path in dict.fromkeys(band.path for band in product.bands)}
    bands = []
    for band in product.bands:
        raster = rasters[band.path]
        is_unsigned = raster.bands[band.number - 1].dtype.startswith("uint")
        nodata = 0 if is_unsigned else band.fill
        bands.append(StackBand(band.name, raster, band.number, scale=band.gain, offset=band.offset, nodata=nodata))
    return bands


def _with_unique_names(groups: Sequence[Sequence[StackBand]]) -> list[StackBand]:
    """Gives all the bands of an input the ending _2, _3 and so on, if one of its names is taken.

    So the first date keeps the plain names, and NDVI never mixes the bands of two dates.
    """
    bands: list[StackBand] = []
    for group in groups:
        taken = {band.name.lower() for band in bands}
        ending, date = "", 1
        while any(f"{band.name}{ending}".lower() in taken for band in group):
            date += 1
            ending = f"_{date}"
        bands += [replace(band, name=band.name + ending) for band in group]
    # One file may hold several dates too.
    if len({band.name.lower() for band in bands}) < len(bands):
        return _with_unique_names([[band] for band in bands])
    return bands


def _renamed(bands: list[StackBand], names: Sequence[str]) -> list[StackBand]:
    """The bands under the user's NAMES. An empty name keeps the one that was found."""
    if not names:
        return bands
    if len(names) != len(bands):
        raise LandsightError(
            tr(
                "NAMES lists {names} names, but the stack has {count} bands ({bands}). Give one name for each, "
                "separated by commas.",
                names=len(names),
                count=len(bands),
                bands=", ".join(band.name for band in bands),
            )
        )
    bands = [replace(band, name=name or band.name) for band, name in zip(bands, names, strict=True)]
    lowered = [band.name.lower() for band in bands]
    if repeated := [name for name in lowered if lowered.count(name) > 1]:
        raise LandsightError(
            tr("NAMES gives two bands the name {repeated}. Call the later one {repeated}_2.", repeated=repeated[0])
        )
    return bands


def _finest_grid(bands: Sequence[StackBand]) -> Grid:
    return min((band.raster.grid for band in bands), key=lambda grid: math.hypot(grid.transform[1], grid.transform[4]))


def _with_pixels_of(grid: Grid, metres: float) -> Grid:
    """A grid from the same corner that covers the same ground with pixels of this size."""
    size = pixel_size(grid)
    if size is None:
        raise LandsightError(tr("The first input has no CRS, so PIXEL_SIZE has no meaning. Leave it empty."))
    down, across = metres / size[0], metres / size[1]
    if metres <= 0 or max(grid.height / down, grid.width / across) > _LONGEST_SIDE:
        raise LandsightError(
            tr(
                "A PIXEL_SIZE of {metres:g} m is too small. The first input's is {size:.3g} m.",
                metres=metres,
                size=size[1],
            )
        )
    x0, a, b, y0, c, d = grid.transform
    return Grid(
        height=max(math.ceil(grid.height / down - _ROUNDING), 1),
        width=max(math.ceil(grid.width / across - _ROUNDING), 1),
        transform=(x0, a * across, b * down, y0, c * across, d * down),
        crs=grid.crs,
    )


def _files(bands: Sequence[StackBand], products: Sequence[Product]) -> tuple[str, ...]:
    paths = [path for band in bands for path in band.raster.files]
    paths += [path for product in products for path in product.metadata]
    # QGIS adds .aux.xml files whenever it likes, and the stack must stay the same for a run to resume.
    return tuple(dict.fromkeys(on_disk(path) for path in paths if not path.endswith(".aux.xml")))
