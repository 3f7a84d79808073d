"""The report of `train`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..accuracy.matrix import score
from ..language import tr
from ..training.job import Trained
from .charts import curve, heat_map
from .page import Html, bullets, cards, figure, key, percent, swatch, table, tag, translated, write_page
from .pictures import class_picture, picture


def write_training_report(trained: Trained, name: str, path: Path) -> None:
    legend, recipe, scores = translated(trained.description.classes), trained.recipe, score(trained.counts)
    steps, losses, ious = trained.curve.T.tolist()
    by_class = [
        [
            swatch(entry),
            *(f"{count:,}" for count in trained.pixels[:, k]),
            *(percent(v[k]) for v in (scores.users, scores.producers, scores.iou)),
        ]
        for k, entry in enumerate(legend.values())
    ]
    headings = [
        tr("Class"),
        tr("Training pixels"),
        tr("Validation pixels"),
        tr("User's accuracy"),
        tr("Producer's accuracy"),
        "IoU",
    ]
    size = trained.description.pixel_size
    settings = [
        [
            tr("Network"),
            recipe.architecture + (tr(", with a full-resolution path") if trained.description.detail else ""),
        ],
        [tr("Bands"), ", ".join(band or str(index) for index, band in enumerate(trained.description.bands, 1))],
        [tr("Pixel size"), f"{size:g} m" if size else tr("unknown")],
        [
            tr("Batches"),
            f"{recipe.steps:,} \N{MULTIPLICATION SIGN} {recipe.batch} \N{MULTIPLICATION SIGN} {recipe.chip}²",
        ],
        [tr("Optimiser"), f"{'Adam' if recipe.as_published else 'AdamW'}, {recipe.learning_rate:g}"],
        [tr("Augmentation"), recipe.augmentation],
        [tr("Seed"), str(recipe.seed)],
        [tr("Device"), trained.device],
        [
            tr("Fast variants"),
            ", ".join(f"{kind} ({percent(r['overall'])})" for kind, r in trained.variants.items() if r["passed"])
            or "\N{EN DASH}",
        ],
    ]
    write_page(
        path,
        tr("Training of {name}", name=name),
        tag(
            "p",
            tr(
                "Scores are on blocks of {side} pixels a side that were kept out of training. They also chose the "
                "best state and lie beside the training ground, so expect lower scores elsewhere.",
                side=trained.block,
            ),
            class_="lead",
        ),
        cards(
            [
                (tr("Mean IoU"), percent(trained.mean_iou)),
                (tr("Overall accuracy"), percent(scores.overall)),
                (tr("Best step"), f"{trained.best_step:,}"),
            ]
        ),
        tag(
            "div",
            curve(steps, losses, tr("Step"), tr("Training loss")),
            curve(steps, ious, tr("Step"), tr("Validation mean IoU"), trained.best_step),
            class_="pictures",
        ),
        tag("h2", tr("By class")),
        table(headings, by_class),
        heat_map(
            trained.counts, legend, tr("Error matrix over the validation blocks, in pixel counts."), "{:,.0f}".format
        ),
        tag("h2", tr("Validation blocks")),
        *_examples(trained),
        key(legend),
        tag("h2", tr("Method")),
        table([tr("Setting"), ""], settings, kind="words"),
        bullets(trained.notes),
    )


def _examples(trained: Trained) -> list[Html]:
    bands = trained.description.bands
    visible = [bands.index(name) for name in ("red", "green", "blue") if name in bands]
    shown = visible if len(visible) == 3 else [min(index, len(bands) - 1) for index in range(3)]
    by_index = dict(enumerate(trained.description.classes.values()))
    rows = []
    for start in range(0, len(trained.pictures), 3):
        pixels, labels, predicted = trained.pictures[start : start + 3]
        low, high = np.percentile(pixels[..., shown], [1, 99.5])
        image = picture(np.clip((pixels[..., shown] - low) * 255 / max(high - low, 1), 0, 255), tr("Image"))
        maps = ((labels, tr("Labels")), (predicted, tr("Prediction")))
        figures = [figure(class_picture(classes, by_index, title), title) for classes, title in maps]
        rows.append(tag("div", figure(image, tr("Image")), *figures, class_="pictures chips"))
    return rows
