"""Trains the forest model through the plugin's own training code, and scores it on one of the test protocols."""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from forest_data import CLASS_MAP, PROTOCOLS, Zone, pooled_matrix, zones

from landsight.core.accuracy.matrix import score
from landsight.core.labels.classmap import LEFT_OUT, read_class_map
from landsight.core.outputs import Outputs
from landsight.core.progress import Progress
from landsight.core.rasters.raster import describe
from landsight.core.rasters.vectors import VectorFile
from landsight.core.training.dataset import Sources
from landsight.core.training.recipe import Recipe, standard_recipe

RECIPES = {
    "medium": Recipe("medium", steps=16_000, chip=96, batch=18, learning_rate=0.0015, augmentation="strong"),
    "resnet50": replace(standard_recipe("resnet50"), steps=8000, augmentation="strong", steady_backbone=True),
}


def sources(forest: Path, training: list[Zone]) -> Sources:
    """Hérault outside the test ground, the single FLAIR patches, and the TreeSatAI stands of one leaf type."""
    patches = sorted((forest / "flair-patches").glob("*_image.tif"))
    stands = VectorFile(forest / "treesatai-patches" / "labels.gpkg")
    types = {"broadleaf": 1, "conifer": 2}
    names = [name for name, kind in zip(*stands.read(["file", "leaf_type"]).columns, strict=True) if kind in types]
    images = [zone.image for zone in training] + patches + [forest / "treesatai-patches" / "images" / n for n in names]
    labels = [zone.training for zone in training] + [p.with_name(p.name.replace("_image", "_labels")) for p in patches]
    table = read_class_map(CLASS_MAP)
    table = replace(table, classes=table.classes | types | {"mixed": LEFT_OUT, "cleared": LEFT_OUT})
    return Sources([describe(path) for path in images], [*map(describe, labels), stands], "leaf_type", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forest", type=Path, help="the folder with flair-herault, flair-patches and treesatai-patches")
    parser.add_argument("model", type=Path)
    parser.add_argument("--protocol", choices=PROTOCOLS, default=PROTOCOLS[0])
    parser.add_argument("--architecture", choices=RECIPES, default="medium")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--score-only", action="store_true")
    args = parser.parse_args()
    if not (args.forest / "flair-herault").is_dir():
        parser.error(f"{args.forest} has no flair-herault folder. models/forest.md says what the data are.")
    say = partial(print, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        found = list(zones(args.forest, args.protocol, Path(scratch)))
        if not args.score_only:
            from forest_training import train_forest_model  # Scoring needs no PyTorch.

            data = sources(args.forest, [zone for zone in found if zone.training])
            recipe = RECIPES[args.architecture]
            recipe = replace(recipe, steps=args.steps or recipe.steps)
            with Outputs() as outputs:
                train_forest_model(data, recipe, outputs.draft(args.model), Path(scratch), Progress(say, say))
        pairs = [(zone.image, zone.test) for zone in found if zone.test]
        matrix, precisions = pooled_matrix(args.model.resolve(), pairs, Path(scratch))
    scores = score(matrix)
    say(f"{args.protocol}: IoU deciduous, coniferous, other {scores.iou.round(3)}, mean {scores.mean_iou:.3f}")
    say(f"overall accuracy {scores.overall:.3f}; precision by zone: {', '.join(precisions)}")


if __name__ == "__main__":
    main()
