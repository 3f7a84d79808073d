"""Runs algorithms with more and more room on the disk, and prints what went wrong. It is a process of its own.

Usage: full_disk.py (tmpfs | limit) LEVELS CASE...
With tmpfs, the folder `disk` must be a small disk, which is filled. With limit, the size of a file is limited instead.
"""

import os
import resource
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import QgsProcessingException
from support import close_layers, opened, raster, records, run

from landsight.tools.headless import start_qgis

DISK = Path("disk").absolute()
PAGE = 4096


def parameters(case):
    """An algorithm and its inputs for a case, which is `raster` or a vector extension."""
    rng = np.random.default_rng(0)
    if case in ("tif", "vrt"):
        image = raster("image.tif", rng.integers(1, 255, (2, 40, 2100), np.uint8), names=("red", "nir"))
        return "classifyndvi", {"INPUT": image, "THRESHOLDS": "-0.2,0.2", "NDVI": DISK / "ndvi.tif"}
    return "samplepoints", {"INPUT": raster("classes.tif", rng.integers(1, 4, (60, 60), np.uint8)), "POINTS": 1500}


def files():
    return {path: path.is_file() and path.read_bytes() for path in DISK.rglob("*") if path.name != "filler"}


def content(path):
    """All that a user gets from an output: its pixels, overviews and names, or its features, index and style."""
    found = {"names": sorted(files()), "styles": [len(file.read_bytes()) for file in DISK.glob("*.qml")]}
    if path.suffix in (".tif", ".vrt"):
        dataset = opened(path)
        band = dataset.GetRasterBand(1)
        levels = [band, *map(band.GetOverview, range(band.GetOverviewCount()))]
        found["pixels"] = [level.ReadRaster() for level in levels] + [opened(DISK / "ndvi.tif").ReadRaster()]
        found["classes"] = band.GetCategoryNames()
    elif path.suffix == ".sql":
        found["text"] = path.read_bytes()
    else:
        found["features"] = records(path)
    if path.suffix == ".gpkg":
        dataset = gdal.OpenEx(str(path))
        for query in ("SELECT count(*) FROM rtree_out_geom", "SELECT length(styleQML) FROM layer_styles"):
            with dataset.ExecuteSQL(query) as rows:
                found[query] = [row.GetField(0) for row in rows]
    return found


@contextmanager
def room(mode, size):
    """Leaves this many bytes of room."""
    if mode == "tmpfs":
        (DISK / "filler").write_bytes(bytes(shutil.disk_usage(DISK).free - size))
        yield
        (DISK / "filler").unlink()
    else:
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, unlimited[1]))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)


def sweep(mode, levels, case):
    """Yields what went wrong, from no room to more than enough."""
    for path in DISK.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    name, inputs = parameters(case)
    output = DISK / f"out.{case}"
    run(name, OUTPUT=output, **inputs)
    expected = content(output)
    needed = sum(len(data) for data in files().values() if data)
    sizes = {int(size) // PAGE * PAGE for size in np.linspace(0, needed + 100_000, levels)}
    outcomes = set()
    for size in sorted(sizes | {PAGE, 3 * needed + 1_000_000}):
        before = files()
        with room(mode, size):
            try:
                run(name, OUTPUT=output, **inputs)
                message = ""
            except QgsProcessingException as error:
                message = str(error).splitlines()[-1]
        close_layers()
        outcomes.add(bool(message))
        if not message and content(output) != expected:
            yield f"{case}, {size} bytes: the output is incomplete"
        if message and files() != before:
            yield f"{case}, {size} bytes: the old output has changed"
        if message and (".partial" in message or ("the disk is full" if mode == "tmpfs" else "disk") not in message):
            yield f"{case}, {size} bytes: {message}"
    if outcomes != {True, False}:
        yield f"{case}: every run had the same outcome"


if __name__ == "__main__":
    application = start_qgis()
    for each in sys.argv[3:]:
        for problem in sweep(sys.argv[1], int(sys.argv[2]), each):
            print(problem, flush=True)
    os._exit(0)  # Ending QGIS takes longer than a case.
