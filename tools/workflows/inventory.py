"""The workflow from an image to stands, and on to hectares by district."""

from __future__ import annotations

from workflow_builder import Builder


def build() -> Builder:
    flow = Builder(
        "Forest inventory: stands and area by district",
        "Maps forest types with a network, turns the map into stands, and adds up their hectares in each district.",
    )
    image = flow.borrow("landsight:segment", "INPUT")
    zones = flow.borrow("landsight:zoneareas", "ZONES")
    rules = flow.borrow("landsight:stands", "MINIMUM_AREA", "MIXED", "SMOOTHING")
    network = flow.borrow("landsight:segment", "MODEL", "BANDS")
    about = "A class raster on the image's grid, with its colours and class names."
    mapped = flow.step(
        "map", "landsight:segment", {"OUTPUT": ("network_classes", "Network classes", about)}, **image, **network
    )
    about = "Polygons with class, name, area_ha and a share_ field for each class of the map."
    stands = flow.step("stands", "landsight:stands", {"OUTPUT": ("stands", "Stands", about)}, INPUT=mapped, **rules)
    about = "The zones, with the hectares of each class of stand in them."
    keep = {"OUTPUT": ("hectares_by_zone", "Hectares by zone", about)}
    flow.step("hectares", "landsight:zoneareas", keep, COVER=stands, **zones)
    return flow
