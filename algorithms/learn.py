"""The algorithm landsight:learn."""

from __future__ import annotations

import math
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.language import tr
from .support import parameters
from .support.base import Algorithm
from .support.extent import add_extent, add_web_pixel_size
from .support.form import ONNX_FILES, Form, Source

if TYPE_CHECKING:
    from qgis.core import QgsVectorLayer

    from ..core.learning.job import Learnt
    from .support.run import Run
    from .support.tables import Table


class Learn(Algorithm):
    """Learns classes from a few polygons or points, and maps the image."""

    title = "Learn from a few labels"
    section = "mapping"
    keywords = "supervised,classification,classify,train,polygons,roi,random forest,sentinel,landsat,interactive"
    summary = (
        "Maps your own classes on any image, from a few polygons or points that you draw. It takes seconds.",
        "Draw about seven small polygons for each class, all over the image. Run it and look at the map. Add polygons "
        "where the map is wrong or at the doubts, and run it again. You need not save your edits first.",
        "Every pixel gets one of your classes, so also label the ground that does not interest you. To map other "
        "images in the same way, save the model and give it to 'Segment with a network'.",
    )

    def define(self, form: Form) -> None:
        form.raster("INPUT", "Image", "The imagery to map, with any bands and any pixel size.")
        form.layer(
            "REFERENCE",
            "Labels",
            "Polygons, points or a class raster, with two classes or more, in any CRS. Unsaved edits count.",
            points=True,
        )
        parameters.class_field(form)
        add_extent(form)
        form.advanced()
        parameters.class_map(form)
        form.band("BANDS", "Bands", "The bands to learn from. Leave it unset for all of them.", several=True)
        add_web_pixel_size(form)
        parameters.part(form)
        parameters.seed(form)
        form.raster_output(
            "OUTPUT", "Learnt classes", "A class raster on the image's grid, with its colours and class names."
        )
        form.sink(
            "DOUBTS",
            "Doubts",
            "Up to ten points where another label would teach most, the most useful first.",
            Source.VectorPoint,
            optional=True,
        )
        self.parameterDefinition("DOUBTS").setCreateByDefault(True)
        form.file_output(
            "MODEL",
            "Model",
            "An ONNX model, with which 'Segment with a network' maps other images.",
            ONNX_FILES,
            optional=True,
        )
        form.report("The score of each class, which classes are confused, and what to label next.")
        form.returns(float, MEAN_IOU="Mean IoU, cross-validated by whole polygons")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.learning.job import Lesson, learn
        from ..core.rasters.raster import describe
        from ..core.reports.learning import write_learning_report

        lesson = Lesson(
            image=run.raster(),
            reference=run.layer("REFERENCE"),
            field=run.text("FIELD"),
            class_map=run.class_map(),
            bands=run.integers("BANDS"),
            part=run.text("PART"),
            seed=run.integer("SEED"),
        )
        destinations = run.destinations
        output = destinations.draft("OUTPUT")
        with tempfile.TemporaryDirectory() as folder:
            # The map records the model's name, so the model is not run as a draft.
            model = Path(folder, Path(destinations.results.get("MODEL", "unsaved")).name)
            learnt = learn(lesson, model, output, run.progress)
            if draft := destinations.optional_draft("MODEL"):
                shutil.copyfile(model, draft)
        destinations.write("DOUBTS", _doubts_table(learnt))
        if report := destinations.optional_draft("REPORT"):
            write_learning_report(learnt, lesson.image, describe(output, tr("Learnt classes")), report)
        mean_iou = learnt.validation.mean_iou
        return {"MEAN_IOU": None if math.isnan(mean_iou) else mean_iou}


def _doubts_table(learnt: Learnt) -> Table:
    from .support import tables

    doubts = learnt.doubts
    names = [entry.name for entry in learnt.description.classes.values()]
    ranked = enumerate(tables.rows_of(doubts.mapped, doubts.second, doubts.probability), 1)
    rows = [[rank, names[mapped], names[second], round(chance, 3)] for rank, (mapped, second, chance) in ranked]
    fields = tables.fields(rank=int, mapped=str, second=str, confidence=float)
    x, y = learnt.grid.to_world(doubts.columns + 0.5, doubts.rows + 0.5)
    return tables.point_table(fields, rows, x, y, learnt.grid.crs, _numbered_rings)


def _numbered_rings(layer: QgsVectorLayer) -> None:
    """Styles points as rings with their rank, so that the ground under them stays in view."""
    from qgis.core import (
        QgsMarkerSymbol,
        QgsPalLayerSettings,
        QgsSingleSymbolRenderer,
        QgsTextFormat,
        QgsVectorLayerSimpleLabeling,
    )

    ring = {"color": "0,0,0,0", "size": "6"}
    symbol = QgsMarkerSymbol.createSimple(ring | {"outline_color": "black", "outline_width": "1.1"})
    inner = QgsMarkerSymbol.createSimple(ring | {"outline_color": "white", "outline_width": "0.6"})
    symbol.appendSymbolLayer(inner.symbolLayer(0).clone())
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))
    text = QgsTextFormat()
    halo = text.buffer()
    halo.setEnabled(True)
    text.setBuffer(halo)
    labels = QgsPalLayerSettings()
    labels.fieldName = "rank"
    labels.dist = 3
    labels.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)
