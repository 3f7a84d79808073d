"""Wrote tests/stored/typology-2, for the blocks of typology-1. It is kept as a record: never run it there again."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import column, run

from landsight.tools.headless import start_qgis

if __name__ == "__main__":
    application = start_qgis()
    blocks = "../typology-1/blocks.geojson"
    run(
        "hsbdkmeans",
        INPUT=blocks,
        TYPE_FIELD="label",
        CLUSTERS=3,
        OUTPUT="TEMPORARY_OUTPUT",
        OUTPUT_TYPOLOGY="weighted.json",
    )
    run("classifyblocks", INPUT=blocks, TYPOLOGY="weighted.json", OUTPUT="types.gpkg")
    expected = {field: column("types.gpkg", field) for field in ("type", "confidence")}
    Path("weighted-expected.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
    Path("types.gpkg").unlink()
