"""The algorithm landsight:prepareegis."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature

from ..core.language import tr
from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Source
from .support.parameter_types import SheetsInput

if TYPE_CHECKING:
    from ..core.prepare.sheets import SheetMerger
    from ..core.progress import Progress
    from .support.run import Run


class PrepareEgis(Algorithm):
    """Merges EGIS land-cover sheets into one polygon layer."""

    title = "Prepare EGIS sheets"
    section = "preparation"
    keywords = "egis,korea,land cover,merge,토지피복지도"
    summary = (
        "Merges sheets of Korea's EGIS land-cover map into one clean polygon layer, in the official colours.",
        "It takes shapefiles of every edition and level-1 GeoTIFFs, also in zips and folders. Invalid polygons are "
        "repaired and duplicates dropped. Where sheets overlap, the finer level wins, and then the one listed first.",
        "Level 1 has one forest class, so it cannot assess forest types. The English names are model-translated.",
    )

    def define(self, form: Form) -> None:
        form.add(
            SheetsInput("LAYERS", "Sheets", Source.MapLayer),
            "The sheets as downloaded: layers, files, zips or folders.",
        )
        form.number(
            "LEVEL",
            "Level",
            "1, 2 or 3, with 7, 22 or 41 classes. Unset, it is the finest that all the sheets have.",
            default=None,
            least=1,
            most=3,
        )
        parameters.class_map(form)
        form.advanced()
        form.text("FIELD", "Code field", "Leave it empty, unless the field with the EGIS codes has been renamed.")
        form.sink(
            "OUTPUT", "Land cover", "Polygons with class, name_ko, name_en, egis_code and sheet.", Source.VectorPolygon
        )

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.prepare.sheets import SheetMerger, open_sheets
        from .support import styles, tables

        sheets: list[Any] = []
        for item in run.layers("LAYERS"):
            if isinstance(item, Path):
                sheets += open_sheets(item)
            else:
                sheets.append(item)
        # Only now is it known which files the folders hold.
        run.add_inputs(sheets)

        merger = SheetMerger(sheets, run.text("FIELD"), run.optional_integer("LEVEL"), run.class_map())
        run.progress.info(tr("Merging {count} sheets at level {level}.", count=len(sheets), level=merger.level))
        if merger.level == 1:
            run.progress.info(tr("Level 1 has one forest class: it cannot tell deciduous from coniferous."))

        table = tables.Table(
            fields=tables.fields(class_=int, name_ko=str, name_en=str, egis_code=int, sheet=str),
            features=_merged_features(merger, run.progress),
            wkb_type=Qgis.WkbType.MultiPolygon,
            crs=QgsCoordinateReferenceSystem.fromWkt(merger.crs),
            # The classes are known only once every sheet has been read.
            style=styles.categorised("class", lambda: styles.of_legend(merger.legend())),
        )
        run.destinations.write("OUTPUT", table)
        return {}


def _merged_features(merger: SheetMerger, progress: Progress) -> Iterator[QgsFeature]:
    """Merges the sheets while their features are being written, and then logs the merger's notes."""
    from .support import tables

    for part in merger.run(progress):
        rows = ((*record, part.sheet) for record in part.records)
        yield from tables.features(rows, tables.multipolygons(part.polygons))
    for note in merger.notes():
        progress.info(note)
