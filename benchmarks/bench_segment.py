"""Benchmarks of mapping by a network."""

from __future__ import annotations

import sys
from pathlib import Path

import scenes
from common import OUT, TEN_TIMES, flat, same_share
from osgeo import gdal
from timing import Cost, faster, judge, measure, qgis
from trained_models import trained_mobilenet, trained_resnet50

from landsight.core.inference.agreement import REQUIRED, REQUIRED_WITH_TOSS_UPS, compare
from landsight.core.package import SHIPPED_MODEL


def against_plain_loop(title: str, model: Path, image: Path, at_least: float) -> Cost:
    """Judges `segment` against plain_loop.py, and gives the cost of `segment`."""
    ours = qgis("segment", INPUT=image, MODEL=model, DEVICE="cpu", OUTPUT=OUT / "segment.tif")
    theirs = measure([sys.executable, Path(__file__).with_name("plain_loop.py"), model, image, OUT / "plain.tif"])
    faster(f"{title} / plain tile loop", ours.seconds, theirs.seconds, at_least)
    print(
        f"       the maps agree on {same_share(OUT / 'segment.tif', OUT / 'plain.tif'):.2%} "
        f"of pixels; {ours.megabytes:.0f} MB"
    )
    return ours


def segment(data: Path) -> None:
    """The shipped model against the plain tile loop, and its memory. The target is for processors with VNNI."""
    image = scenes.real_image(data)
    ours = against_plain_loop("segment", SHIPPED_MODEL, image, 4)
    flat(
        "segment",
        ours,
        qgis("segment", INPUT=scenes.repeated(image, TEN_TIMES), DEVICE="cpu", OUTPUT=OUT / "segment.tif"),
        2000,
    )


def cluster(data: Path) -> None:
    """What it costs to send `segment` through a Dask cluster."""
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


def resnet50(data: Path) -> None:
    """A large network, trained briefly and optimised, against the plain tile loop."""
    image, model = scenes.real_image(data, 4096), trained_resnet50(data)
    optimised = OUT / "optimised.onnx"
    qgis("optimisemodel", MODEL=model, INPUT=image, OUTPUT=optimised)
    against_plain_loop("segment, resnet50", optimised, image, 4)
    against_exact("segment, resnet50", optimised, image)


def mobilenet(data: Path) -> None:
    """Another tool's kind of network, optimised: its fast run against its exact one."""
    image, optimised = scenes.real_image(data, 4096), OUT / "optimised.onnx"
    qgis("optimisemodel", MODEL=trained_mobilenet(data), INPUT=image, OUTPUT=optimised)
    fast = qgis("segment", INPUT=image, MODEL=optimised, DEVICE="cpu", OUTPUT=OUT / "segment.tif")
    exact = against_exact("segment, MobileNet", optimised, image)
    faster("segment, MobileNet: fast / exact", fast.seconds, exact.seconds, 1.5)


def against_exact(title: str, model: Path, image: Path) -> Cost:
    """Judges the whole of the last fast map by the shares that the check asks for. Gives the exact run's cost."""
    cost = qgis("segment", INPUT=image, MODEL=model, DEVICE="cpu", PRECISION="exact", OUTPUT=OUT / "exact.tif")
    exact, fast = (gdal.Open(str(OUT / name)).ReadAsArray() for name in ("exact.tif", "segment.tif"))
    found = compare([exact], [fast], None)
    judge(f"{title}: pixels as in float32", 100 * found.overall, "%", at_least=100 * REQUIRED)
    worst = min(found.by_channel.values())
    judge(f"{title}: the same in the worst class", 100 * worst, "%", at_least=100 * REQUIRED_WITH_TOSS_UPS)
    return cost


BENCHMARKS = [segment, cluster, resnet50, mobilenet]
