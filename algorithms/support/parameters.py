"""Parameters that several algorithms share, and how each group of them is read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...core.options import DEFAULT_POINTS, DEVICES, MAX_POINTS, PARTS
from .form import TABLE_FILES, Form, Source

if TYPE_CHECKING:
    from ...core.accuracy.assessment import Settings
    from ...core.inference.predictor import ModelSettings
    from .run import Run

# QGIS holds a whole-number parameter in a signed 32-bit integer.
_MAX_SEED = 2**31 - 1


def class_field(form: Form, name: str = "FIELD", title: str = "Class field") -> None:
    """Adds the name of the field that holds a vector layer's codes."""
    # Typed, not picked from a list: QGIS's field chooser crashes QGIS when its layer is a raster.
    form.text(
        name,
        title,
        "For a vector layer: the field with the class codes. Leave it empty for a raster, for EGIS sheets, "
        "for Korea's forest-type map, or where the field is called class, label or code.",
    )


def class_map(form: Form) -> None:
    """Adds CLASS_MAP, which `Run.class_map` reads."""
    form.file(
        "CLASS_MAP",
        "Class map",
        "A CSV, XLSX or ODS table that turns the land-cover codes into classes, with the columns code, class and "
        "optionally name and colour. The code * stands for all others, and an empty class leaves a code out. "
        "It is not needed where the codes already are the classes, or have names that tell what they are.",
        TABLE_FILES,
    )


def seed(form: Form) -> None:
    """Adds SEED, for the random draws."""
    form.number(
        "SEED", "Random seed", "The same seed and inputs give the same result.", default=0, least=0, most=_MAX_SEED
    )


def part(form: Form) -> None:
    """Adds PART, which keeps the pixels for fitting apart from those for scoring."""
    form.choice(
        "PART",
        "Part of the reference to use",
        "'fitting' and 'scoring' are the two colours of an 8 by 8 checkerboard over the image. Fit on one and "
        "assess on the other, so that thresholds are not scored on the pixels that they were fitted to.",
        PARTS,
    )


def scheduler(form: Form) -> None:
    """Adds SCHEDULER, which `Run.cluster` reads."""
    form.text(
        "SCHEDULER",
        "Dask scheduler",
        "The address of a dask.distributed scheduler, such as tcp://host:8786, to spread the work over its workers. "
        "They need Landsight and the same file paths. Leave it empty to work on this computer.",
    )


def device(form: Form) -> None:
    """Adds DEVICE, on which a network runs."""
    form.choice(
        "DEVICE",
        "Device",
        "'auto' uses an NVIDIA GPU where one works, and otherwise the CPU, saying why. "
        "'cuda' fails instead of falling back.",
        DEVICES,
    )


def model_bands(form: Form) -> None:
    """Adds BANDS, the bands of INPUT that a model takes."""
    form.band(
        "BANDS",
        "Bands, in the model's order",
        "Leave it unset, unless the log shows that the bands were taken wrongly. Then give the image band for each "
        "channel of the model. The shipped model takes blue, green, red and NIR, or three of them: give 3,2,1,4 for "
        "an image in red, green, blue, NIR, and 3,2,1 for one in red, green, blue or in NIR, red, green.",
        several=True,
    )


def model_scaling(form: Form) -> None:
    """Adds SCALE, MEAN, STD and PIXEL_SIZE, for models whose metadata do not give them."""
    form.number(
        "SCALE",
        "Divide pixel values by",
        "For a model from another tool: what its raw pixel values are divided by, such as 10000 for reflectance, "
        "or 1 for none. Unset, pixels are brought to 8 bits and divided by 255.",
        default=None,
        least=0.0,
    )
    form.text(
        "MEAN",
        "Mean to subtract",
        "For a model from another tool: one value, or one per channel, subtracted after "
        "dividing. For ImageNet: 0.485,0.456,0.406.",
    )
    form.text(
        "STD",
        "Standard deviation",
        "For a model from another tool: one value, or one per channel, that the result is then "
        "divided by. For ImageNet: 0.229,0.224,0.225.",
    )
    form.number(
        "PIXEL_SIZE",
        "The model's pixel size (m)",
        "For a model from another tool: the pixel size that it was trained at. Unset, the model's metadata decide, "
        "or else the image is used as it is.",
        default=None,
        least=0.0,
    )


def value_range(form: Form) -> None:
    """Adds VALUE_RANGE, by which the user overrules the radiometric rule."""
    form.text(
        "VALUE_RANGE",
        "Values of black and white",
        "Leave it empty, and any units, bit depth and haze are handled by a rule that the log states. To overrule it, "
        "give the raw values that become black and white, such as 0,2047, or one such pair for each band.",
    )


def read_model(run: Run, *, device: str = "auto", fast: bool = False) -> ModelSettings:
    """Reads MODEL and the parameters of `model_bands`, `value_range` and `model_scaling`."""
    from ...core.inference.predictor import ModelSettings

    return ModelSettings(
        scale=run.number("SCALE"),
        mean=run.numbers("MEAN"),
        std=run.numbers("STD"),
        pixel_size=run.number("PIXEL_SIZE"),
        value_range=run.numbers("VALUE_RANGE"),
        model=run.path("MODEL"),
        bands=run.integers("BANDS"),
        device=device,
        fast=fast,
    )


def assessment_inputs(form: Form) -> None:
    """Adds the reference and the settings of an assessment. Inputs added after these go under Advanced."""
    form.layer(
        "REFERENCE",
        "Reference",
        "The truth: a class raster, land-cover polygons such as an EGIS sheet, or labelled points, in any CRS. "
        "A filter and unsaved edits are honoured.",
        points=True,
    )
    class_field(form)
    class_map(form)
    form.advanced()
    form.number(
        "POINTS",
        "Random points",
        "How many pixels to draw for the error matrix by points. Not used when the reference is itself points.",
        default=DEFAULT_POINTS,
        least=1,
        most=MAX_POINTS,
    )
    seed(form)
    part(form)


def assessment_tables(form: Form) -> None:
    """Adds the optional outputs METRICS and MATRIX."""
    form.sink(
        "METRICS",
        "Metrics",
        "Every figure of the report, one to a row, with its standard error and 95 % interval where it has them.",
        Source.Vector,
        optional=True,
    )
    form.sink(
        "MATRIX",
        "Error matrices",
        "Over pixels, over points and weighted by area. Rows are the map's classes and columns the reference's.",
        Source.Vector,
        optional=True,
    )


def read_assessment(run: Run) -> Settings:
    """Reads the settings that `assessment_inputs` added."""
    from ...core.accuracy.assessment import Settings

    return Settings(
        field=run.text("FIELD"),
        class_map=run.class_map(),
        points=run.integer("POINTS"),
        seed=run.integer("SEED"),
        part=run.text("PART"),
    )
