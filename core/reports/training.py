"""The report of `train`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..accuracy.matrix import Scores, score
from ..language import tr
from ..legend import Legend
from ..training.job import Trained
from .charts import curve, heat_map
from .page import Html, bullets, cards, figure, key, percent, swatch, table, tag, translated, whole_number, write_page
from .pictures import class_picture, picture

# An example image is stretched between these percentiles, so that a few extreme pixels do not dull the rest.
_STRETCH_PERCENTILES = (1, 99.5)


def write_training_report(trained: Trained, name: str, path: Path) -> None:
    """Writes how the training of the model `name` went, and how it scores on the blocks kept for validation."""
    legend = translated(trained.description.classes)
    scores = score(trained.counts)
    lead = tr(
        "Scores are on blocks of {side} pixels a side that were kept out of training. They also chose the "
        "best state and lie beside the training ground, so expect lower scores elsewhere.",
        side=trained.block,
    )
    headline = [
        (tr("Mean IoU"), percent(trained.mean_iou)),
        (tr("Overall accuracy"), percent(scores.overall)),
        (tr("Best step"), f"{trained.best_step:,}"),
    ]
    matrix_caption = tr("Error matrix over the validation blocks, in pixel counts.")
    write_page(
        path,
        tr("Training of {name}", name=name),
        tag("p", lead, class_="lead"),
        cards(headline),
        _curves(trained),
        tag("h2", tr("By class")),
        _class_table(trained, legend, scores),
        heat_map(trained.counts, legend, matrix_caption, whole_number),
        tag("h2", tr("Validation blocks")),
        *_examples(trained),
        key(legend),
        tag("h2", tr("Method")),
        _settings_table(trained),
        bullets(trained.notes),
    )


def _curves(trained: Trained) -> Html:
    steps, losses, ious = trained.curve.T.tolist()
    return tag(
        "div",
        curve(steps, losses, tr("Step"), tr("Training loss")),
        curve(steps, ious, tr("Step"), tr("Validation mean IoU"), marked=trained.best_step),
        class_="pictures",
    )


def _class_table(trained: Trained, legend: Legend, scores: Scores) -> Html:
    headings = [
        tr("Class"),
        tr("Training pixels"),
        tr("Validation pixels"),
        tr("User's accuracy"),
        tr("Producer's accuracy"),
        "IoU",
    ]
    rows = []
    for index, entry in enumerate(legend.values()):
        pixel_counts = [f"{count:,}" for count in trained.pixels[:, index]]
        measures = [percent(measure[index]) for measure in (scores.users, scores.producers, scores.iou)]
        rows.append([swatch(entry), *pixel_counts, *measures])
    return table(headings, rows)


def _settings_table(trained: Trained) -> Html:
    recipe, description = trained.recipe, trained.description
    network = recipe.architecture
    if description.detail:
        network += tr(", with a full-resolution path")
    bands = [band or str(number) for number, band in enumerate(description.bands, 1)]
    times = "\N{MULTIPLICATION SIGN}"
    optimiser = "Adam" if recipe.as_published else "AdamW"
    variants = [f"{kind} ({percent(check['overall'])})" for kind, check in trained.variants.items() if check["passed"]]
    rows = [
        [tr("Network"), network],
        [tr("Bands"), ", ".join(bands)],
        [tr("Pixel size"), f"{description.pixel_size:g} m" if description.pixel_size else tr("unknown")],
        [tr("Batches"), f"{recipe.steps:,} {times} {recipe.batch} {times} {recipe.chip}²"],
        [tr("Optimiser"), f"{optimiser}, {recipe.learning_rate:g}"],
        [tr("Augmentation"), recipe.augmentation],
        [tr("Seed"), str(recipe.seed)],
        [tr("Device"), trained.device],
        [tr("Fast variants"), ", ".join(variants) or "\N{EN DASH}"],
    ]
    return table([tr("Setting"), ""], rows, kind="words")


def _examples(trained: Trained) -> list[Html]:
    """A row of pictures for each example block: its image, its labels and the model's prediction."""
    # Labels and predictions hold the classes' indices, not their values.
    legend = dict(enumerate(trained.description.classes.values()))
    shown = _shown_bands(trained)
    rows = []
    for start in range(0, len(trained.pictures), 3):
        pixels, labels, predicted = trained.pictures[start : start + 3]
        figures = [
            figure(picture(_stretched(pixels[..., shown]), tr("Image")), tr("Image")),
            figure(class_picture(labels, legend, tr("Labels")), tr("Labels")),
            figure(class_picture(predicted, legend, tr("Prediction")), tr("Prediction")),
        ]
        rows.append(tag("div", *figures, class_="pictures chips"))
    return rows


def _shown_bands(trained: Trained) -> list[int]:
    """The bands to show as red, green and blue: those colours if the model has them, or else its first three."""
    bands = trained.description.bands
    visible = [bands.index(name) for name in ("red", "green", "blue") if name in bands]
    if len(visible) == 3:
        return visible
    return [min(index, len(bands) - 1) for index in range(3)]


def _stretched(pixels: np.ndarray) -> np.ndarray:
    """Stretches an image to the values 0 to 255."""
    low, high = np.percentile(pixels, _STRETCH_PERCENTILES)
    return np.clip((pixels - low) * 255 / max(high - low, 1), 0, 255)
