"""Benchmarks of rasters as they really come: in awkward files, and with awkward contents."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import raster_scenes
from common import NDVI, OUT, linear
from osgeo import gdal
from raster_scenes import Scene
from scenes import kept
from timing import Cost, in_this_process, judge, qgis

_DEFLATE = ("COMPRESS=DEFLATE", "ZLEVEL=1")
_LOSSLESS = ("REVERSIBLE=YES", "QUALITY=100", "YCBCR420=NO")
_SUFFIXES = {"GTiff": "tif", "JP2OpenJPEG": "jp2", "PNG": "png"}


@dataclass(frozen=True)
class Layout:
    """A way to store a raster. In the options, {height} and {width} stand for its size."""

    driver: str
    options: tuple[str, ...]
    in_vrt: bool = False

    def copy_of(self, source: Path, name: str) -> Path:
        """The raster, stored in this way."""

        def make(path: Path) -> None:
            dataset = gdal.Open(str(source))
            options = [each.format(height=dataset.RasterYSize, width=dataset.RasterXSize) for each in self.options]
            gdal.Translate(str(path), dataset, format=self.driver, creationOptions=options).Close()

        path = kept(f"{source.stem}_{name.replace(' ', '_')}.{_SUFFIXES[self.driver]}", make)
        if self.in_vrt:
            return kept(f"{path.stem}.vrt", lambda vrt: gdal.Translate(str(vrt), str(path)).Close())
        return path


TILED = Layout("GTiff", (*_DEFLATE, "TILED=YES"))
LAYOUTS = {
    "one strip": Layout("GTiff", (*_DEFLATE, "BLOCKYSIZE={height}")),
    "strip per band": Layout("GTiff", (*_DEFLATE, "BLOCKYSIZE={height}", "INTERLEAVE=BAND")),
    "rows": Layout("GTiff", (*_DEFLATE, "BLOCKYSIZE=1")),
    "PNG": Layout("PNG", ("ZLEVEL=1",)),
    "JPEG 2000": Layout("JP2OpenJPEG", _LOSSLESS),
    "untiled JPEG 2000": Layout("JP2OpenJPEG", (*_LOSSLESS, "BLOCKXSIZE={width}", "BLOCKYSIZE={height}")),
    "VRT of one strip": Layout("GTiff", (*_DEFLATE, "BLOCKYSIZE={height}"), in_vrt=True),
}


def _on_image(name: str, **parameters: object) -> Callable[[Path], Cost]:
    return lambda image: in_this_process(name, INPUT=image, **parameters)


def _decoding_seconds(path: Path) -> float:
    """GDAL's own time to read a whole raster once."""
    start = time.perf_counter()
    with gdal.Open(str(path)) as dataset:
        dataset.ReadRaster()
    return time.perf_counter() - start


def _judge_layouts(title: str, source: Path, job: Callable[[Path], Cost], names: list[str]) -> None:
    """Judges that no layout takes over 1.5 times as long as the tiled one, beyond the time to decode it once."""
    tiled = job(TILED.copy_of(source, "tiled")).seconds
    for name in names:
        path = LAYOUTS[name].copy_of(source, name)
        cost, decoding = job(path), _decoding_seconds(path)
        detail = f"{cost.seconds:.2f} s less {decoding:.2f} s against {tiled:.2f} s"
        judge(f"{title}: {name} / tiled", max(cost.seconds - decoding, 0) / tiled, "x", detail, at_most=1.5)


def image_layouts(data: Path) -> None:
    """Imagery in each layout, against the same in compressed tiles."""
    scene = Scene(data, 4000, 4000)
    ndvi, segment = _on_image("classifyndvi", **NDVI), _on_image("segment", OUTPUT=OUT / "map.tif")
    learn = _on_image("learn", REFERENCE=scene.labels(), OUTPUT=OUT / "map.tif")
    _judge_layouts("classifyndvi", scene.image(), ndvi, list(LAYOUTS))
    _judge_layouts("classifyndvi, 16-bit", scene.image(np.uint16), ndvi, ["one strip", "strip per band", "rows"])
    _judge_layouts("segment", scene.image(), segment, ["one strip", "JPEG 2000", "VRT of one strip"])
    _judge_layouts("learn", scene.image(), learn, ["one strip", "rows"])


def _map_jobs(scene: Scene, other: Path) -> dict[str, Callable[[Path], Cost]]:
    """The algorithms that read class maps, each as a function of one map. They compare it with `other`."""
    vectors, report = OUT / "layout.gpkg", OUT / "layout.html"
    return {
        "assess, map": lambda path: in_this_process("assess", INPUT=path, REFERENCE=other, REPORT=report),
        "assess, reference": lambda path: in_this_process("assess", INPUT=other, REFERENCE=path, REPORT=report),
        "samplepoints": lambda path: in_this_process("samplepoints", INPUT=path, OUTPUT=vectors),
        "stands": lambda path: in_this_process("stands", INPUT=path, MINIMUM_AREA=scene.hectares(2500), OUTPUT=vectors),
        "changes": lambda path: in_this_process(
            "changes", BEFORE=other, AFTER=path, MINIMUM_AREA=scene.hectares(2500), OUTPUT=vectors
        ),
        "zoneareas": lambda path: in_this_process("zoneareas", ZONES=scene.zones(), COVER=path, OUTPUT=vectors),
        "blockhistograms": lambda path: in_this_process(
            "blockhistograms", BLOCKS=scene.zones(), COVER=path, OUTPUT=vectors
        ),
    }


def map_layouts(data: Path) -> None:
    """Class maps in one strip, and very wide ones in rows, against the same in compressed tiles."""
    for scene, name in ((Scene(data, 6000, 6000), "one strip"), (Scene(data, 600, 60_000), "rows")):
        for title, job in _map_jobs(scene, scene.class_map("patchy", shift=40)).items():
            _judge_layouts(title, scene.class_map("speckled"), job, [name])


def map_contents(data: Path) -> None:
    """Each kind of class map at two sizes."""
    small, large = Scene(data, 2000, 2000), Scene(data, 4000, 4000)
    for kind in raster_scenes.MAP_KINDS:
        jobs = [_map_jobs(scene, scene.class_map(kind, shift=40)) for scene in (small, large)]
        for name in ("assess, map", "samplepoints", "stands", "changes", "zoneareas"):
            linear(f"{name}, {kind}", jobs[0][name](small.class_map(kind)), jobs[1][name](large.class_map(kind)))


def other_grids(data: Path) -> None:
    """References with pixels of 30 m and of 2 cm under a map of 60 cm, at two sizes."""
    for kind, pixel, sides in (("30 m", 30, (4000, 8000)), ("2 cm", 0.02, (200, 400))):
        costs = []
        for side in sides:
            other = Scene(data, round(side * 0.6 / pixel), round(side * 0.6 / pixel), pixel).class_map("speckled")
            mapped = Scene(data, side, side).class_map("speckled")
            costs.append(in_this_process("assess", INPUT=mapped, REFERENCE=other, REPORT=OUT / "layout.html"))
        linear(f"assess, reference of {kind}", *costs)


def image_contents(data: Path) -> None:
    """Each kind of imagery at two sizes."""
    kinds = {
        "16-bit": (0.6, np.uint16, False),
        "float, with gaps": (0.6, np.float32, True),
        "30 m": (30, np.uint16, False),
    }
    for kind, (pixel, dtype, with_gaps) in kinds.items():
        costs: dict[str, list[Cost]] = {}
        for scene in (Scene(data, 2000, 2000, pixel), Scene(data, 4000, 4000, pixel)):
            image, output = scene.image(dtype, with_gaps), OUT / "map.tif"
            jobs = {
                "classifyndvi": {"REFERENCE": scene.class_map("patchy"), "OUTPUT": output},
                "learn": {"REFERENCE": scene.labels(), "OUTPUT": output},
            }
            if pixel < 1:
                jobs["segment"] = {"OUTPUT": output}
            for name, parameters in jobs.items():
                costs.setdefault(name, []).append(in_this_process(name, INPUT=image, **parameters))
        for name, (small, large) in costs.items():
            linear(f"{name}, {kind}", small, large)


def fine_imagery(data: Path) -> None:
    """Imagery of 2 cm, which is shrunk 30 times for the network."""
    costs: dict[str, list[Cost]] = {"segment": [], "learn": []}
    for scene in (Scene(data, 8000, 8000, 0.02), Scene(data, 16_000, 16_000, 0.02)):
        costs["segment"].append(qgis("segment", INPUT=scene.image(), OUTPUT=OUT / "map.tif"))
        costs["learn"].append(qgis("learn", INPUT=scene.image(), REFERENCE=scene.labels(), OUTPUT=OUT / "map.tif"))
    for name, (small, large) in costs.items():
        linear(f"{name}, 2 cm", small, large)
        judge(f"{name}, 2 cm: memory at 16000²", large.megabytes, "MB", at_most=1500)


BENCHMARKS = [image_layouts, map_layouts, map_contents, other_grids, image_contents, fine_imagery]
