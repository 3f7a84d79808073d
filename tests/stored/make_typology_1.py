"""Wrote tests/stored/typology-1, from made-up blocks. It is kept as a record: never run it over those files again."""

import json
import sys
from pathlib import Path

import numpy as np
from osgeo import gdal

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from support import cells, column, run, vector

from landsight.core.blocks.form_fields import FORM_HISTOGRAMS
from landsight.tools.headless import start_qgis


def write_blocks() -> None:
    """Three types that run into one another, with every measure that a typology can use."""
    rng = np.random.default_rng(0)
    types = np.arange(36) % 3
    shapes = [cells(60 * n, n % 5, 60 * n + rng.integers(20, 50), 30 + 9 * t) for n, t in enumerate(types)]
    roofs = rng.beta(4 + 3 * types, 6).round(2)
    is_red = rng.integers(0, 2, len(types))
    columns = {"share_slate": roofs * (1 - is_red), "share_tile": roofs * is_red, "share_grass": (1 - roofs).round(2)}
    for histogram in FORM_HISTOGRAMS:
        bins = rng.dirichlet(np.full(len(histogram.field_names), 4.0), len(types)).round(2)
        columns |= dict(zip(histogram.field_names, bins.T, strict=True))
    columns["height_0"] = [None, *columns["height_0"][1:].tolist()]
    labels = np.array(["Villas", "Terraces", "도심"])[types]
    gdal.VectorTranslate("blocks.geojson", vector("blocks.gpkg", shapes, label=labels, **columns))
    Path("blocks.gpkg").unlink()


def main() -> None:
    write_blocks()
    common = {"INPUT": "blocks.geojson", "TYPE_FIELD": "label", "OUTPUT": "TEMPORARY_OUTPUT"}
    run("classifyblocks", NEIGHBOURS=True, OUTLINE=True, OUTPUT_TYPOLOGY="learnt.json", **common)
    run("hsbdkmeans", CLUSTERS=3, OUTPUT_TYPOLOGY="clustered.json", **common)
    expected = {}
    for name in ("learnt", "clustered"):
        run("classifyblocks", INPUT="blocks.geojson", TYPOLOGY=f"{name}.json", OUTPUT="types.gpkg")
        expected[name] = {field: column("types.gpkg", field) for field in ("type", "confidence")}
        Path("types.gpkg").unlink()
    Path("expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    application = start_qgis()
    main()
