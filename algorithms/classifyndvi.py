"""The algorithm landsight:classifyndvi."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.errors import LandsightError
from ..core.language import tr
from .support import parameters
from .support.base import Algorithm
from .support.extent import add_extent, add_web_pixel_size
from .support.form import Form

if TYPE_CHECKING:
    from .support.run import Run

# From low NDVI to high: other, deciduous, coniferous.
_DEFAULT_CLASSES = (3, 1, 2)


class ClassifyNdvi(Algorithm):
    """Maps vegetation by NDVI thresholds, which are given or fitted to a reference."""

    title = "Classify by NDVI"
    section = "mapping"
    keywords = "ndvi,vegetation,forest,threshold,index"
    summary = (
        "Maps deciduous, coniferous and other cover by thresholds on NDVI.",
        "No thresholds suit every sensor and season, so give either your own or a reference to fit them to. Fitting "
        "finds the thresholds and the order of classes with the best mean IoU, and returns them for reuse.",
        "The bands' scale, offset, nodata and masks are honoured. A value equal to a "
        "threshold goes to the upper interval.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Image", "Imagery with a red and a near-infrared band.")
        form.text(
            "THRESHOLDS",
            "Thresholds",
            "Rising NDVI values, such as 0.2,0.5. Leave this empty to fit them to the reference.",
        )
        form.text(
            "CLASSES",
            "Classes, from low NDVI to high",
            "One class for each interval. With two thresholds the default is 3,1,2: other, deciduous, coniferous.",
        )
        form.layer(
            "REFERENCE",
            "Reference to fit thresholds to",
            "A class raster or land-cover polygons, such as an EGIS sheet, that cover some of the image.",
            optional=True,
        )
        parameters.class_field(form)
        parameters.class_map(form)
        add_extent(form)
        form.advanced()
        add_web_pixel_size(form)
        form.band("RED_BAND", "Red band", "Leave it unset where the image names its bands.")
        form.band("NIR_BAND", "Near-infrared band", "Leave it unset where the image names its bands.")
        parameters.part(form)
        parameters.scheduler(form)
        form.raster_output(
            "OUTPUT", "NDVI classes", "A class raster on the image's grid, with its colours and class names."
        )
        form.raster_output("NDVI", "NDVI", "The index itself, from -1 to 1.", optional=True)
        form.returns(str, THRESHOLDS="Thresholds", CLASSES="Classes, from low NDVI to high")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.legend import VEGETATION, complete, for_new_map
        from ..core.vegetation.job import NdviImage, map_classes
        from ..core.vegetation.ndvi import Rule
        from .support import styles

        thresholds = run.numbers("THRESHOLDS")
        classes = run.integers("CLASSES")
        reference_layer = run.optional_layer("REFERENCE")
        if not thresholds and reference_layer is None:
            raise LandsightError(
                tr(
                    "Give THRESHOLDS, such as 0.2,0.5, or a REFERENCE to fit them to. No fixed thresholds suit every "
                    "sensor and season."
                )
            )
        progress = run.progress
        class_map = run.class_map()
        image = NdviImage.of(run.raster(), run.optional_integer("RED_BAND"), run.optional_integer("NIR_BAND"))
        progress.info(tr("Red is band {red} and near infrared is band {nir}.", red=image.red, nir=image.nir))

        with run.cluster() as cluster:
            if reference_layer is not None and not thresholds:
                from ..core.labels.reference import open_reference
                from ..core.vegetation.fitting_job import fit_rule

                if classes:
                    progress.warn(tr("CLASSES is not used: fitting chooses the order of the classes too."))
                # A trial within EXTENT gets the thresholds of the whole image. A checkerboard, though, must lie
                # over the same ground as when the map is scored.
                part = run.text("PART")
                fitted_on = replace(image, raster=image.raster.uncut()) if part == "all" else image
                reference = open_reference(reference_layer, fitted_on.raster, run.text("FIELD"), progress.part(0, 0.1))
                rule, legend, mean_iou = fit_rule(
                    fitted_on, reference, class_map, part, progress.part(0.1, 0.6), cluster
                )
                progress.info(tr("Fitted: mean IoU {mean_iou:.3f} on the pixels used for fitting.", mean_iou=mean_iou))
                progress = progress.part(0.6, 1)
            else:
                if reference_layer is not None:
                    progress.warn(tr("THRESHOLDS are given, so nothing is fitted to the REFERENCE."))
                rule = Rule(thresholds=thresholds, classes=classes or _DEFAULT_CLASSES)
                # Numbers are forest types only if they follow the default, with other cover at the lowest NDVI.
                are_forest_types = rule.classes[0] == _DEFAULT_CLASSES[0] and set(rule.classes) <= VEGETATION.keys()
                given = class_map.legend if class_map else {}
                if are_forest_types and not any(entry.name for entry in given.values()):
                    given = complete(VEGETATION, given, VEGETATION)
                legend = for_new_map(rule.classes, given)
            output = run.destinations.draft("OUTPUT")
            ndvi_output = run.destinations.optional_draft("NDVI")
            map_classes(image, rule, legend, output, ndvi_output, progress, cluster)

        run.destinations.style("NDVI", styles.NDVI)
        results = rule.as_text()
        progress.info("THRESHOLDS={THRESHOLDS} CLASSES={CLASSES}".format(**results))
        return results
