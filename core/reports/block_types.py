"""The parts that the reports of `hsbdkmeans` and `classifyblocks` share: the map, and what each type is like."""

from __future__ import annotations

import numpy as np
import shapely

from ..blocks.class_kinds import class_colours, kind_of
from ..blocks.describing import TypedBlocks
from ..blocks.hsbd import Dendrogram
from ..blocks.outlines import Example
from ..blocks.space import NEIGHBOUR_COUNT
from ..blocks.typology import Typology
from ..geo.geometry import polygon_parts
from ..language import tr
from ..legend import Entry, Legend, hex_colour
from ..options import SHARE_PREFIX
from .charts import INK, dendrogram, stacked_bars
from .maps import map_figures
from .page import Html, figure, key, percent, swatch, table, tag

# A class that has no more than this share of any type is left out of the charts.
_SMALLEST_SHARE = 0.005
# The ordered bins of a form histogram run from the first of these colours to the second.
_LOWEST_BIN, _HIGHEST_BIN = (222, 235, 247), (8, 48, 107)
# The drawing of an example block, in CSS pixels.
_EXAMPLE_WIDTH, _OUTLINE_HEIGHT, _BAR_HEIGHT = 120, 72, 9
_SMALLEST_DETAIL = 0.3


def map_of(typed: TypedBlocks, without_type: str) -> list[Html]:
    """A picture of the blocks in their types' colours, if there is one. `without_type` names the blocks left out."""
    picture = typed.picture()
    if picture is None:
        return []
    grid, types = picture
    legend = dict(typed.legend)
    if any(typed.blocks.left_out):
        legend[0] = Entry(0, without_type, "#dddddd")
    return [map_figures(grid, [(tr("Map"), types)], legend, colour_key=legend)]


def composition(typed: TypedBlocks) -> list[Html]:
    """Each type's mean share of each class, as a chart and as a table, and then its building form."""
    portraits = typed.portraits
    classes = _class_legend(typed)
    numbers = [str(value) for value in typed.legend]
    bars = stacked_bars(numbers, np.nan_to_num(portraits.cover[:, list(classes)]), classes, tr("Composition"))
    rows = [[title, *map(percent, shares)] for title, shares in zip(portraits.titles, portraits.cover.T, strict=True)]
    parts = [
        tag("h2", tr("Composition")),
        figure(bars, tr("What each type is made of: the mean shares of its blocks.")),
        table([tr("Class"), *numbers], rows),
    ]
    if portraits.form:
        parts.append(tag("h2", tr("Building form")))
    for histogram, means in portraits.form.items():
        shades = np.linspace(_LOWEST_BIN, _HIGHEST_BIN, means.shape[1]).round().astype(int).tolist()
        bins = {i: Entry(i, title, hex_colour(shades[i])) for i, title in enumerate(histogram.bin_titles)}
        caption = tr("{measure}: shares of the roof area.", measure=histogram.title)
        parts.append(figure(stacked_bars(numbers, np.nan_to_num(means), bins, histogram.title), caption))
    return parts


def _class_legend(typed: TypedBlocks) -> Legend:
    """The classes that are large enough to show, by their column."""
    largest_shares = np.nan_to_num(typed.portraits.cover).max(axis=0)
    shown = [column for column in np.argsort(-largest_shares).tolist() if largest_shares[column] > _SMALLEST_SHARE]
    # The largest class of a kind gets its first colour, and the classes of a kind stand together.
    titles = [typed.portraits.titles[column] for column in shown]
    entries = [Entry(*values) for values in zip(shown, titles, class_colours(titles), strict=True)]
    return {entry.value: entry for entry in sorted(entries, key=lambda entry: kind_of(entry.name))}


def examples(typed: TypedBlocks) -> list[Html]:
    """The most typical blocks of each type: their outlines, their cover, and how to find them in the layer."""
    classes = _class_legend(typed)
    x_scale = typed.blocks.sketches.x_scale if typed.blocks.sketches else 1.0
    rows = []
    for index, entry in enumerate(typed.legend.values()):
        drawings = [_example(each, shares, entry.colour, classes, x_scale) for each, shares in typed.examples(index)]
        name = tag("th", tag("div", _wrapping_swatch(entry), style="min-width:14em"))
        rows.append(tag("tr", name, *(tag("td", drawing, style="text-align:center") for drawing in drawings)))
    caption = tr("The blocks nearest to the middle of each type, each at its own scale. The bar shows its cover.")
    return [
        tag("h2", tr("Example blocks")),
        tag("div", tag("table", tag("caption", caption), tag("tbody", *rows)), class_="wide"),
        key(classes, with_values=False),
    ]


def _wrapping_swatch(entry: Entry) -> Html:
    """A type's colour and name, which may run over several lines."""
    return tag("span", swatch(Entry(entry.value, "", entry.colour), with_value=False), entry.name)


def _example(example: Example, shares: np.ndarray, colour: str, classes: Legend, x_scale: float) -> Html:
    path = _outline_path(example.shape, x_scale)
    parts = [tag("path", d=path, fill=colour, fill_rule="evenodd", stroke=INK, stroke_width=0.6)] if path else []
    top = _OUTLINE_HEIGHT + 4 if path else 0
    left = 0.0
    for column, entry in classes.items():
        width = float(_EXAMPLE_WIDTH * shares[column])
        tooltip = tag("title", f"{entry.name}: {percent(shares[column])}")
        parts.append(tag("rect", tooltip, x=left, y=top, width=width, height=_BAR_HEIGHT, fill=entry.colour))
        left += width
    size = {"viewBox": f"0 0 {_EXAMPLE_WIDTH} {top + _BAR_HEIGHT}", "width": _EXAMPLE_WIDTH}
    drawing = tag("svg", *parts, role="img", aria_label=example.label, style="max-width:none", **size)
    return tag("div", drawing, tag("small", example.label))


def _outline_path(shape: shapely.Geometry | None, x_scale: float) -> str:
    """A block's rings as an SVG path that fills the drawing, or "" if it has no area."""
    polygons, _ = polygon_parts(np.array([shape]))
    if not shapely.area(polygons).any():
        return ""
    low, high = shapely.total_bounds(polygons).reshape(2, 2)
    drawing = np.array([_EXAMPLE_WIDTH, _OUTLINE_HEIGHT])
    zoom = ((drawing - 2) / ((high - low) * (x_scale, 1))).min()
    placed = shapely.transform(polygons, lambda xy: (xy - (low + high) / 2) * (zoom * x_scale, -zoom) + drawing / 2)
    rings = shapely.get_rings(shapely.simplify(placed, _SMALLEST_DETAIL))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) + "Z" for ring in rings)


def class_tree(typology: Typology) -> list[Html]:
    """The dendrogram of the classes."""
    dissimilarities = typology.table
    tree = Dendrogram.of(dissimilarities.matrix)
    if tree.stage_heights == [0, 1] and (dissimilarities.matrix == 0).sum() == len(dissimilarities.matrix):
        return []
    names = [
        dissimilarities.name_of(row) or heading.removeprefix(SHARE_PREFIX)
        for row, heading in enumerate(dissimilarities.headings)
    ]
    merges = [(node.children, node.height) for node in tree.nodes[len(names) :]]
    caption = tr(
        "Classes that join further to the left count as more alike. The tree has {count} stages.",
        count=len(tree.stage_heights),
    )
    return [tag("h2", tr("Dendrogram")), figure(dendrogram(names, merges, tr("Dendrogram")), caption)]


def method_notes(typology: Typology, typed: TypedBlocks) -> list[str]:
    """Sentences on what was measured of the blocks, and on which were left out."""
    space = typology.space
    notes = [tr("HSBD follows Kurtz et al. 2012, with average linkage and a Manhattan distance at each stage.")]
    if space.roots:
        notes.append(tr("It compares the square roots of the shares, which gives small classes more weight."))
    if space.form:
        notes.append(tr("Building form counts beside the cover."))
    if space.form_weights is not None:
        notes.append(tr("The measures of form are weighted by how well they tell the labelled types apart."))
    if space.neighbours:
        notes.append(tr("The mean cover of the {count} nearest blocks counts too.", count=NEIGHBOUR_COUNT))
    if space.outline:
        notes.append(tr("The size and the compactness of each block count too."))
    with_null, only_zeros, barely_covered = typed.blocks.left_out
    left_out = tr(
        "Left out: {null} blocks with a NULL share, {empty} with only zeros, and {barely} with too little cover.",
        null=with_null,
        empty=only_zeros,
        barely=barely_covered,
    )
    return [*notes, left_out]
