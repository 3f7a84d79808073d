"""The report of `train`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..accuracy.matrix import score
from ..language import tr
from ..legend import Legend
from ..training.job import Trained
from ..training.messages import Validation
from .charts import curve, heat_map
from .page import Html, bullets, cards, figure, key, percent, swatch, table, tag, translated, whole_number, write_page
from .pictures import class_picture, picture

# An example image is stretched between these percentiles, so that a few extreme pixels do not dull the rest.
_STRETCH_PERCENTILES = (1, 99.5)


def write_training_report(trained: Trained, name: str, path: Path) -> None:
    """Writes how the training of the model `name` went, and how it scores on the labels that were held out."""
    legend = translated(trained.description.classes)
    validation = trained.validation
    sections = [tag("p", _lead(validation), class_="lead")]
    if validation:
        sections.append(_headline(validation))
    sections += [_curves(trained), tag("h2", tr("By class")), _class_table(trained, legend)]
    if validation:
        sections += [
            heat_map(validation.counts, legend, tr("Error matrix of the validation, in pixel counts."), whole_number),
            tag("h2", tr("Validation examples")),
            *_examples(trained, validation.pictures),
            key(legend),
        ]
    sections += [tag("h2", tr("Method")), _pairing_table(trained, legend), _settings_table(trained)]
    write_page(path, tr("Training of {name}", name=name), *sections, bullets(trained.notes))


def _lead(validation: Validation | None) -> str:
    """Says which ground the scores cover."""
    if validation is None:
        return tr(
            "This model has no score, because too few labels on new ground could be kept out of training. Assess its "
            "map against other labels. With so few labels, 'Learn from a few labels' is faster, and usually maps "
            "better."
        )
    if validation.polygons:
        return tr(
            "Scores are on {count} whole polygons that were kept out of the first {steps} steps. Training then "
            "finished on all the polygons. Drawn polygons are usually clear cases, so expect lower scores for a "
            "whole map.",
            count=validation.polygons,
            steps=f"{validation.step:,}",
        )
    return tr(
        "Scores are on blocks of {side} pixels a side that were kept out of training. They also chose the "
        "best state and lie beside the training ground, so expect lower scores elsewhere.",
        side=validation.block,
    )


def _headline(validation: Validation) -> Html:
    step_title = tr("Scored step") if validation.polygons else tr("Best step")
    return cards(
        [
            (tr("Mean IoU"), percent(validation.mean_iou)),
            (tr("Overall accuracy"), percent(score(validation.counts).overall)),
            (step_title, f"{validation.step:,}"),
        ]
    )


def _curves(trained: Trained) -> Html:
    steps, losses, _ = trained.curve.T.tolist()
    charts = [curve(steps, losses, tr("Step"), tr("Training loss"))]
    if trained.validation:
        steps, _, ious = trained.curve[np.isfinite(trained.curve[:, 2])].T.tolist()
        charts.append(curve(steps, ious, tr("Step"), tr("Validation mean IoU"), marked=trained.validation.step))
    return tag("div", *charts, class_="pictures")


def _class_table(trained: Trained, legend: Legend) -> Html:
    columns: dict[str, list[str]] = {
        tr("Class"): [swatch(entry) for entry in legend.values()],
        tr("Training pixels"): [whole_number(count) for count in trained.pixels[0]],
    }
    caption = ""
    if trained.validation:
        scores = score(trained.validation.counts)
        is_validated = trained.pixels[1] > 0
        columns[tr("Validation pixels")] = [whole_number(count) for count in trained.pixels[1]]
        measures = {tr("User's accuracy"): scores.users, tr("Producer's accuracy"): scores.producers, "IoU": scores.iou}
        for heading, values in measures.items():
            columns[heading] = [percent(value) for value in np.where(is_validated, values, np.nan)]
        if not is_validated.all():
            caption = tr("Mean IoU covers only the classes that have validation pixels.")
    return table(list(columns), zip(*columns.values(), strict=True), caption)


def _pairing_table(trained: Trained, legend: Legend) -> Html:
    """Shows which codes of the labels became each class, and which class of the starting model it began as."""
    columns: dict[str, list[str]] = {
        tr("Class"): [swatch(entry) for entry in legend.values()],
        tr("Codes in the labels"): [trained.codes.get(value, "") for value in legend],
    }
    if trained.start:
        earlier = list(translated(trained.start.classes).values())
        kept = trained.kept_classes
        columns[tr("Class in the starting model")] = [
            swatch(earlier[kept[channel]]) if channel in kept else tr("none: a new class")
            for channel in range(len(legend))
        ]
    return table(list(columns), zip(*columns.values(), strict=True), kind="words")


def _settings_table(trained: Trained) -> Html:
    recipe, description = trained.recipe, trained.description
    network = recipe.architecture
    if description.detail:
        network += tr(", with a full-resolution path")
    bands = [band or str(number) for number, band in enumerate(description.bands, 1)]
    times = "\N{MULTIPLICATION SIGN}"
    variants = [f"{kind} ({percent(check['overall'])})" for kind, check in trained.variants.items() if check["passed"]]
    rows = [
        [tr("Network"), network],
        [tr("Bands"), ", ".join(bands)],
        [tr("Pixel size"), f"{description.pixel_size:g} m" if description.pixel_size else tr("unknown")],
        [tr("Batches"), f"{recipe.steps:,} {times} {recipe.batch} {times} {recipe.chip}²"],
        [tr("Optimiser"), f"{'Adam' if recipe.as_published else 'AdamW'}, {recipe.learning_rate:g}"],
        [tr("Augmentation"), recipe.augmentation],
        [tr("Seed"), str(recipe.seed)],
        [tr("Device"), trained.device],
        [tr("Fast variants"), ", ".join(variants) or "\N{EN DASH}"],
    ]
    return table([tr("Setting"), ""], rows, kind="words")


def _examples(trained: Trained, pictures: list[np.ndarray]) -> list[Html]:
    """A row of pictures for each example block: its image, its labels and the model's prediction."""
    # Labels and predictions hold the classes' indices, not their values.
    legend = dict(enumerate(trained.description.classes.values()))
    shown = _shown_bands(trained)
    rows = []
    for start in range(0, len(pictures), 3):
        pixels, labels, predicted = pictures[start : start + 3]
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
