"""landsight:prepareegis"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .support import parameters
from .support.base import Algorithm
from .support.form import Form, Sheets, Source

if TYPE_CHECKING:
    from .support.run import Run


class PrepareEgis(Algorithm):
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
            Sheets("LAYERS", "Sheets", Source.MapLayer), "The sheets as downloaded: layers, files, zips or folders."
        )
        form.number(
            "LEVEL",
            "Level",
            "1, 2 or 3, with 7, 22 or 41 classes. Unset, it is the finest that all the sheets have.",
            None,
            1,
            3,
        )
        parameters.class_map(form)
        form.advanced()
        form.text("FIELD", "Code field", "Leave it empty, unless the field with the EGIS codes has been renamed.")
        form.sink(
            "OUTPUT", "Land cover", "Polygons with class, name_ko, name_en, egis_code and sheet.", Source.VectorPolygon
        )

    def work(self, run: Run) -> dict[str, Any]:
        from collections.abc import Iterator
        from pathlib import Path

        from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsFeature

        from ..core.prepare.sheets import SheetMerger, open_sheets
        from .support import styles, tables
        from .support.destinations import Table

        sheets = [
            sheet
            for item in run.layers("LAYERS")
            for sheet in (open_sheets(item) if isinstance(item, Path) else [item])
        ]
        run.outputs.protect(file for sheet in sheets for file in sheet.files)
        merger = SheetMerger(sheets, run.text("FIELD"), run.optional_integer("LEVEL"), run.class_map())
        run.progress.info(f"Merging {len(sheets)} sheets at level {merger.level}.")
        if merger.level == 1:
            run.progress.warn("Level 1 has one forest class: it cannot tell deciduous from coniferous.")

        def features() -> Iterator[QgsFeature]:
            for part in merger.run(run.progress):
                yield from tables.features(
                    ((*record, part.sheet) for record in part.records), tables.multipolygons(part.polygons)
                )
            for note in merger.notes():
                run.progress.info(note)

        fields = tables.fields(class_=int, name_ko=str, name_en=str, egis_code=int, sheet=str)
        style = styles.categorised("class", lambda: styles.of_legend(merger.legend()))
        crs = QgsCoordinateReferenceSystem.fromWkt(merger.crs)
        run.destinations.write("OUTPUT", Table(fields, features(), Qgis.WkbType.MultiPolygon, crs, style))
        return {}
