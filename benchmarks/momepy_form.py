"""The histograms of `blockform`, made with momepy: momepy_form.py BLOCKS BUILDINGS OUTPUT.

Without arguments it only starts up, so that this time can be taken off. To spare momepy an overlay, a building counts
wholly for the block that holds a point of it.
"""

from __future__ import annotations

import sys

import geopandas
import momepy
import numpy as np
from libpysal.graph import Graph

CUTS = {"foot": [50, 100, 200, 400, 800, 1600], "wall": [10, 35], "join": [100, 250, 600, 1500, 4000, 10_000]}


def main(blocks_path: str, buildings_path: str, output: str) -> None:
    blocks = geopandas.read_file(blocks_path)
    buildings = geopandas.read_file(buildings_path)
    areas = buildings.area
    structures = Graph.build_contiguity(buildings, rook=False).component_labels
    measures = {
        "foot": areas.to_numpy(),
        "wall": (100 * momepy.shared_walls(buildings) / buildings.length).to_numpy(),
        "join": areas.groupby(structures).transform("sum").to_numpy(),
    }
    block_of_pair, building_of_pair = buildings.representative_point().sindex.query(blocks.geometry, "contains")
    for name, cuts in CUTS.items():
        table = np.zeros((len(blocks), len(cuts) + 1))
        bins = np.digitize(measures[name][building_of_pair], cuts)
        np.add.at(table, (block_of_pair, bins), measures["foot"][building_of_pair])
        blocks[[f"{name}_{low}" for low in (0, *cuts)]] = table / table.sum(axis=1, keepdims=True).clip(min=1e-9)
    blocks.to_file(output)


if __name__ == "__main__" and sys.argv[1:]:
    main(*sys.argv[1:])
