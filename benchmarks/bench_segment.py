"""Benchmarks of mapping by a network."""

from __future__ import annotations

import sys
from pathlib import Path

import scenes
from common import OUT, TEN_TIMES, flat, same_share
from scenes import kept
from timing import Cost, faster, judge, measure, qgis

from landsight.core.package import RESOURCES, SHIPPED_MODEL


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
    """The shipped model against the plain tile loop, and its memory."""
    image = scenes.real_image(data)
    ours = against_plain_loop("segment", SHIPPED_MODEL, image, 3)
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
    image, zone = scenes.real_image(data, 4096), data / "forest" / "flair-herault" / "0.6m" / "D034_2021_Z3_NF"
    labels = {"REFERENCES": f"{zone}_labels.tif", "CLASS_MAP": RESOURCES / "flair_class_map.csv"}
    settings = {"ARCHITECTURE": "resnet50", "STEPS": 240, "BATCH_SIZE": 2}
    model = kept(
        "resnet50.onnx", lambda path: qgis("train", IMAGES=f"{zone}_image.tif", OUTPUT=path, **labels, **settings)
    )
    qgis("optimisemodel", MODEL=model, INPUT=image, OUTPUT=OUT / "optimised.onnx")
    against_plain_loop("segment, resnet50", OUT / "optimised.onnx", image, 4)


BENCHMARKS = [segment, cluster, resnet50]
