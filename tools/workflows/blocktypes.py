"""The workflow that sorts blocks into types by their land cover."""

from __future__ import annotations

from workflow_builder import Builder


def build() -> Builder:
    flow = Builder(
        "Blocks and land cover to block types",
        "Counts the land cover in each block, and sorts the blocks into types by HSBD K-means.",
    )
    cover = flow.borrow("landsight:blockhistograms", "BLOCKS", "COVER", "FIELD", "CLASS_MAP", "OVERLAYS")
    settings = flow.borrow("landsight:hsbdkmeans", "DISSIMILARITY", "PRESET", "CLUSTERS", "MIN_COVERAGE", "SEED")
    histograms = flow.step("histograms", "landsight:blockhistograms", **cover)
    keep = {
        "OUTPUT": ("block_types", "Block types", "The blocks with their cluster and their distance to its centre."),
        "REPORT": ("report", "Report", "The map, each cluster's composition and size, the dendrogram and any scores."),
    }
    flow.step("types", "landsight:hsbdkmeans", keep, INPUT=histograms, **settings)
    return flow
