"""Times Landsight beside its peers, and judges each ratio against its target: run.py DATA [NAME ...]."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scenes
from osgeo import gdal
from scenes import FOLDER, Missing, kept
from timing import Cost, faster, idle, judge, measure, missed, orfeo, qgis

from landsight.core.package import RESOURCES, SHIPPED_MODEL

OUT = FOLDER / "out"
NDVI = {"THRESHOLDS": "0.2,0.5", "OUTPUT": OUT / "ndvi.tif"}
TEN_TIMES = 25_300  # pixels a side


def require_orfeo() -> None:
    if not shutil.which("otbcli_BandMath"):
        raise Missing("Orfeo ToolBox (Debian's otb-bin)")


def same_share(first: Path, second: Path) -> float:
    return float(np.mean(gdal.Open(str(first)).ReadAsArray() == gdal.Open(str(second)).ReadAsArray()))


def flat(title: str, small: Cost, large: Cost, most: float) -> None:
    judge(f"{title}: memory at 8000²", small.megabytes, "MB", at_most=most)
    judge(
        f"{title}: memory at ten times the area",
        large.megabytes,
        "MB",
        f"{large.seconds:.1f} s",
        at_most=min(most, 1.1 * small.megabytes + 30),
    )


def ndvi(data: Path) -> None:
    require_orfeo()
    image, index = scenes.synthetic(data) / "image.tif", "(im1b4-im1b3)/(im1b4+im1b3)"
    ours = qgis("classifyndvi", 3, INPUT=image, **NDVI)
    theirs = orfeo(
        "BandMath", "-il", image, "-out", OUT / "otb.tif", "uint8", "-exp", f"{index}<0.2?3:({index}<0.5?1:2)"
    )
    assert same_share(OUT / "ndvi.tif", OUT / "otb.tif") == 1
    faster("classifyndvi / otbcli_BandMath", ours.seconds, theirs.seconds, 8)
    small, large = (qgis("classifyndvi", INPUT=scenes.repeated(image, size), **NDVI) for size in (8000, TEN_TIMES))
    flat("classifyndvi", small, large, 300)


def against_plain_loop(title: str, model: Path, image: Path, at_least: float) -> Cost:
    ours = qgis("segment", INPUT=image, MODEL=model, DEVICE="cpu", OUTPUT=OUT / "segment.tif")
    theirs = measure([sys.executable, Path(__file__).with_name("plain_loop.py"), model, image, OUT / "plain.tif"])
    faster(f"{title} / plain tile loop", ours.seconds, theirs.seconds, at_least)
    print(
        f"       the maps agree on {same_share(OUT / 'segment.tif', OUT / 'plain.tif'):.2%} "
        f"of pixels; {ours.megabytes:.0f} MB"
    )
    return ours


def segment(data: Path) -> None:
    image = scenes.real_image(data)
    ours = against_plain_loop("segment", SHIPPED_MODEL, image, 3)
    flat(
        "segment",
        ours,
        qgis("segment", INPUT=scenes.repeated(image, TEN_TIMES), DEVICE="cpu", OUTPUT=OUT / "segment.tif"),
        2000,
    )


def resnet50(data: Path) -> None:
    image, zone = scenes.real_image(data, 4096), data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z3_NF"
    labels = {"REFERENCES": f"{zone}_labels.tif", "CLASS_MAP": RESOURCES / "flair_class_map.csv"}
    settings = {"ARCHITECTURE": "resnet50", "STEPS": 240, "BATCH_SIZE": 2}
    model = kept(
        "resnet50.onnx", lambda path: qgis("train", IMAGES=f"{zone}_image.tif", OUTPUT=path, **labels, **settings)
    )
    qgis("optimisemodel", MODEL=model, INPUT=image, OUTPUT=OUT / "optimised.onnx")
    against_plain_loop("segment, resnet50", OUT / "optimised.onnx", image, 4)


def assess(data: Path) -> None:
    require_orfeo()
    large, scene, report = scenes.synthetic(data, 16_000), scenes.synthetic(data), OUT / "report.html"
    ours = qgis("assess", 2, INPUT=large / "map.tif", REFERENCE=large / "truth.tif", REPORT=report)
    theirs = orfeo(
        "ComputeConfusionMatrix",
        "-in",
        large / "map.tif",
        "-ref",
        "raster",
        "-ref.raster.in",
        large / "truth.tif",
        "-out",
        OUT / "otb.csv",
    )
    faster("assess, raster 16000² / ComputeConfusionMatrix", ours.seconds, theirs.seconds, 3)
    ours = qgis("assess", 2, INPUT=scene / "map.tif", REFERENCE=scene / "landcover.shp", FIELD="class", REPORT=report)
    reference = ["-ref", "vector", "-ref.vector.in", scene / "landcover.shp", "-ref.vector.field", "class"]
    theirs = orfeo("ComputeConfusionMatrix", "-in", scene / "map.tif", *reference, "-out", OUT / "otb.csv")
    faster("assess, polygons 8000² / ComputeConfusionMatrix", ours.seconds, theirs.seconds, 3)


def objects(data: Path) -> None:
    truth = scenes.synthetic(data) / "landcover.shp"
    mapped = scenes.shifted_objects(truth.parent)
    ours = qgis(
        "objectiou", 2, INPUT=mapped, REFERENCE=truth, INPUT_FIELD="class", FIELD="class", OUTPUT=OUT / "objects.gpkg"
    )
    theirs = qgis("native:intersection", INPUT=mapped, OVERLAY=truth, OUTPUT=OUT / "intersection.gpkg")
    faster("objectiou / native:intersection", ours.seconds, theirs.seconds, 5)


def egis(data: Path) -> None:
    sheets = scenes.egis_sheets()
    ours = qgis("prepareegis", LAYERS=sheets, OUTPUT=OUT / "egis.gpkg")
    steps = [
        qgis("native:mergevectorlayers", LAYERS=sheets, OUTPUT=OUT / "merged.gpkg"),
        qgis("native:fixgeometries", INPUT=OUT / "merged.gpkg", OUTPUT=OUT / "fixed.gpkg"),
        qgis("native:deleteduplicategeometries", INPUT=OUT / "fixed.gpkg", OUTPUT=OUT / "single.gpkg"),
    ]
    faster("prepareegis / merge, fix, delete duplicates", ours.seconds, sum(step.seconds for step in steps), 2)
    judge("prepareegis: memory for a million polygons", ours.megabytes, "MB", at_most=1000)


def histograms(data: Path) -> None:
    scene = scenes.synthetic(data)
    ours = qgis(
        "blockhistograms", 2, BLOCKS=scene / "blocks.gpkg", COVER=scene / "objects.tif", OUTPUT=OUT / "shares.gpkg"
    )
    theirs = qgis(
        "native:zonalhistogram",
        INPUT_VECTOR=scene / "blocks.gpkg",
        INPUT_RASTER=scene / "objects.tif",
        OUTPUT=OUT / "zonal.gpkg",
    )
    faster("blockhistograms / native:zonalhistogram", ours.seconds, theirs.seconds, 4)
    tables = []
    for name, column in (("shares", "round(share_{} * pixels)"), ("zonal", "HISTO_{}")):
        dataset = gdal.OpenEx(str(OUT / f"{name}.gpkg"))
        with dataset.ExecuteSQL(
            f"select {', '.join(map(column.format, range(1, 12)))} from {name} order by block"
        ) as rows:
            tables.append(np.array([[row[index] for index in range(11)] for row in rows], float))
    print(f"       the counts are the same in {(tables[0] == tables[1]).all(1).sum()} of {len(tables[0])} blocks")


def kmeans(data: Path) -> None:
    from sklearn.cluster import KMeans

    from landsight.core.blocks.dissimilarity import preset
    from landsight.core.blocks.hsbd import Dendrogram
    from landsight.core.blocks.kmeans import canonical_order, cluster

    shares, embedding = scenes.histograms(100_000), Dendrogram.of(preset("kurtz2012", []).matrix).embedding(range(11))
    times = []
    for fit in (
        lambda: cluster(shares[canonical_order(shares)] @ embedding, 10, 10, 0),
        lambda: KMeans(10, n_init=10, random_state=0).fit(shares),
    ):
        fit()
        start = time.perf_counter()
        fit()
        times.append(time.perf_counter() - start)
    faster("HSBD K-means / scikit-learn's KMeans", *times, 1)


def million(data: Path) -> None:
    blocks, cover = scenes.many_blocks(1_000_000), scenes.synthetic(data) / "objects.tif"
    for name, inputs in (
        ("hsbdkmeans", {"INPUT": blocks, "PRESET": "kurtz2012"}),
        ("blockhistograms", {"BLOCKS": blocks, "COVER": cover}),
    ):
        cost = qgis(name, OUTPUT=OUT / "million.gpkg", **inputs)
        judge(f"{name}: memory for a million blocks", cost.megabytes, "MB", f"{cost.seconds:.1f} s", at_most=2000)


def mosaic(data: Path) -> None:
    scene, costs = scenes.synthetic(data), {}
    table = kept("classes.csv", lambda path: path.write_text("code,class\n1,1\n2,2\n*,3\n"))
    for size, runs in ((8000, 3), (50_000, 1)):
        image, truth = (scenes.repeated(scene / name, size) for name in ("image.tif", "truth.tif"))
        costs["classifyndvi", size] = qgis("classifyndvi", runs, INPUT=image, **NDVI)
        costs["assess", size] = qgis("assess", runs, INPUT=NDVI["OUTPUT"], REFERENCE=truth, CLASS_MAP=table)
    for name in ("classifyndvi", "assess"):
        small, large = costs[name, 8000], costs[name, 50_000]
        judge(
            f"{name}: time per pixel, 50000² / 8000²",
            large.seconds / small.seconds * (8 / 50) ** 2,
            "x",
            f"{large.seconds:.1f} s",
            at_most=1.2,
        )
        judge(
            f"{name}: memory at 50000²",
            large.megabytes,
            "MB",
            f"{small.megabytes:.0f} MB at 8000²",
            at_most=1.1 * small.megabytes + 30,
        )


def cluster(data: Path) -> None:
    from landsight.tools.local_cluster import local_cluster

    settings = {"INPUT": scenes.real_image(data), "DEVICE": "cpu"}
    local = qgis("segment", OUTPUT=OUT / "local.tif", **settings)
    with local_cluster() as client:
        spread = qgis("segment", OUTPUT=OUT / "spread.tif", SCHEDULER=client.scheduler.address, **settings)
    assert same_share(OUT / "local.tif", OUT / "spread.tif") == 1
    judge(
        "segment: two one-thread workers / local",
        spread.seconds / local.seconds,
        "x",
        f"{spread.seconds:.1f} s against {local.seconds:.1f} s",
        at_most=1.25,
    )


def startup(data: Path) -> None:
    script = (
        "import time, os; from qgis.core import *; from qgis.analysis import *; a = "
        "QgsApplication([], False); a.initQgis();"
        "n = QgsNativeAlgorithms(); a.processingRegistry().addProvider(n); import qgis.utils; t = time.perf_counter();"
        "import landsight; landsight.classFactory(None).initGui(); "
        "print(time.perf_counter() - t, flush=True); os._exit(0)"
    )
    seconds = min(
        float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) for _ in range(3)
    )
    judge("loading the plugin", 1000 * seconds, "ms", at_most=50)


BENCHMARKS = (startup, ndvi, segment, assess, objects, histograms, kmeans, cluster, mosaic, million, egis, resnet50)


def main() -> None:
    data, names = Path(sys.argv[1]).resolve(), sys.argv[2:]
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if unknown := set(names) - known.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    # Emptied first, or a run that was interrupted earlier would resume, and seem fast.
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    os.environ["LANDSIGHT_HOME"] = str(OUT / "home")
    print(f"qgis_process starts in {idle().seconds:.2f} s and {idle().megabytes:.0f} MB, which are taken off its runs.")
    for name in names or known:
        try:
            known[name](data)
        except Missing as error:
            print(f"skipped {name}: it needs {error}")
    print(f"Targets missed: {'; '.join(missed) or 'none'}.")


if __name__ == "__main__":
    main()
