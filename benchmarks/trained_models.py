"""The networks that the benchmarks train, once, on real forest."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from scenes import existing, kept
from timing import qgis

from landsight.core.package import RESOURCES
from landsight.core.training.patches import Patch
from landsight.tools.forest.scenes import Scene, load_scenes

LEARNT_ZONES = ("Z3", "Z4")  # of Hérault: a forest and a town


def zones(data: Path, names: tuple[str, ...]) -> list[Scene]:
    """These zones of Hérault, each with all its labels."""
    scenes = [scene for scene in load_scenes(existing(data / "forest")) if scene.source == "flair-herault"]
    # Each zone comes twice, with the labels of its training ground and then with those of its test chips.
    whole = [
        replace(first, labels=first.labels + second.labels)
        for first, second in zip(scenes[::2], scenes[1::2], strict=True)
    ]
    return [zone for zone in whole if zone.place.split("_")[2] in names]


def trained_resnet50(data: Path) -> Path:
    """Landsight's largest network after 240 steps on one zone, which take ten minutes on a CPU."""
    zone = existing(data / "forest" / "flair-herault" / "0.6m") / "D034_2021_Z3_NF"
    labels = {"REFERENCES": f"{zone}_labels.tif", "CLASS_MAP": RESOURCES / "flair_class_map.csv"}
    settings = {"ARCHITECTURE": "resnet50", "STEPS": 240, "BATCH_SIZE": 2}
    return kept(
        "resnet50.onnx", lambda path: qgis("train", IMAGES=f"{zone}_image.tif", OUTPUT=path, **labels, **settings)
    )


def trained_mobilenet(data: Path) -> Path:
    """A DeepLabV3+ on MobileNetV2, as another tool would export it."""

    def make(path: Path) -> None:
        from mobile_network import write_trained

        # Class 1 becomes index 0, and 0 wraps round to the mark for no label. The zones lie apart.
        patches = [
            Patch(np.moveaxis(zone.pixels, 0, 2), zone.labels - np.uint8(1), origin=(4096 * index, 0))
            for index, zone in enumerate(zones(data, LEARNT_ZONES))
        ]
        write_trained(path, patches)

    return kept("mobilenet.onnx", make)
