"""The algorithm landsight:objectiou."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.options import ENCLOSURES
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class ObjectIou(Algorithm):
    """Matches a map's objects with those of a reference, and scores each."""

    title = "IoU by object"
    section = "accuracy"
    keywords = "iou,giou,object,instance,panoptic,accuracy"
    summary = (
        "Gives each object its IoU and GIoU with the reference, and finds the missed and the false ones.",
        "Objects are polygons, or the connected regions of a raster. Two objects of one class match when their IoU is "
        "above 0.5. The means cover the matched pairs; panoptic quality also charges for missed and false objects.",
        "An unmatched object gets its IoU and GIoU with the nearest object of its class, as a diagnostic.",
    )

    def define(self, form: Form) -> None:
        form.layer("INPUT", "Map", "The mapped objects: polygons or a class raster.")
        parameters.class_field(form, "INPUT_FIELD", "Class field of the map")
        form.layer("REFERENCE", "Reference", "The true objects: polygons or a class raster, in any CRS.")
        parameters.class_field(form, "FIELD", "Class field of the reference")
        parameters.class_map(form)
        form.advanced()
        form.choice(
            "ENCLOSURE",
            "Enclosure for GIoU",
            "'hull' is the convex hull, as in Choi et al. 2019. 'box' is the bounding box, as in object detection.",
            ENCLOSURES,
        )
        form.number(
            "MATCH_IOU",
            "IoU needed to match",
            "Below 0.5, the best pairs are matched first.",
            default=0.5,
            least=0.0,
            most=0.999,
        )
        form.sink(
            "OUTPUT",
            "Objects",
            "The map's objects with status, iou and giou, followed by the missed reference objects.",
            Source.VectorPolygon,
        )
        form.sink(
            "METRICS",
            "Metrics",
            "Counts, mean IoU and GIoU, and panoptic quality for each class.",
            Source.Vector,
            optional=True,
        )
        form.returns(
            float,
            MEAN_IOU="Mean IoU",
            MEAN_GIOU="Mean GIoU",
            PANOPTIC_QUALITY="Panoptic quality",
            MATCHED="Matched objects",
            FALSE="False objects",
            MISSED="Missed objects",
        )

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.accuracy.object_job import score_objects
        from .support.layer_features import LayerFeatures
        from .support.object_outputs import metrics_table, objects_table

        mapped = run.layer("INPUT")
        reference = run.layer("REFERENCE")
        if isinstance(mapped, LayerFeatures):
            mapped.is_written_back = True
        code_fields = (run.text("INPUT_FIELD"), run.text("FIELD"))
        enclosure = run.text("ENCLOSURE")
        match_iou = run.numbers("MATCH_IOU")[0]
        scores = score_objects(
            (mapped, reference), code_fields, run.class_map(), enclosure, match_iou, run.progress.part(0, 0.8)
        )
        run.destinations.write("OUTPUT", objects_table(mapped, scores))
        run.destinations.write("METRICS", metrics_table(scores))
        return scores.headline()
