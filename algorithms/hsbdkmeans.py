"""The algorithm landsight:hsbdkmeans."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.language import tr
from ..core.options import CENTRES, MAX_CLUSTERS, MAX_RUNS, PRESETS
from .support import block_parameters, parameters
from .support.base import Algorithm
from .support.form import TABLE_FILES, Form, Source

if TYPE_CHECKING:
    from .support.run import Run


class HsbdKmeans(Algorithm):
    """Clusters blocks into types by their land-cover histograms."""

    title = "Classify blocks by HSBD K-means"
    section = "blocks"
    keywords = "hsbd,k-means,cluster,blocks,urban,typology"
    summary = (
        "Sorts blocks into types by what they are made of, knowing which land-cover classes are alike.",
        "Under the HSBD distance (Kurtz et al. 2012), a block of red roofs and one of "
        "slate roofs land together, although "
        "their histograms share no class. Say how unlike the classes are with a table or a preset. With neither, the "
        "distance is the plain Manhattan one.",
    )

    def define(self, form: Form) -> None:
        form.features(
            "INPUT",
            "Block histograms",
            "Blocks with a share or an area for each class, as 'Block histograms' writes them.",
            Source.Vector,
        )
        form.file(
            "DISSIMILARITY",
            "Dissimilarity table",
            "A CSV, XLSX or ODS table with the classes' codes or names across the top and "
            "down the side, and values from "
            "0 (alike) to 1 (unrelated). One triangle is enough, and a blank counts as 1. It overrules the preset.",
            TABLE_FILES,
        )
        form.choice(
            "PRESET",
            "Or a preset",
            "'kurtz2012' is the paper's Table I of eleven urban classes. 'egis' follows the hierarchy of the "
            "EGIS codes. 'none' is the plain Manhattan distance.",
            PRESETS,
        )
        form.number("CLUSTERS", "Clusters", "The number of block types.", default=10, least=1, most=MAX_CLUSTERS)
        form.advanced()
        block_parameters.histogram(form)
        form.field(
            "TRUTH_FIELD",
            "Known types",
            "A field with known block types, to score HSBD beside the Manhattan distance. It "
            "takes no part in the clustering.",
            parent="INPUT",
        )
        form.number(
            "RUNS",
            "Runs",
            "K-means starts this many times, and the best result is kept.",
            default=10,
            least=1,
            most=MAX_RUNS,
        )
        form.choice(
            "CENTRES", "Centres", "'mean' follows the paper. 'median' always settles and fits a little closer.", CENTRES
        )
        form.flag(
            "FIT_CURVE",
            "Chart the fit against the number of clusters",
            "Helps to choose the number of clusters. It takes up to 20 times as long.",
        )
        parameters.seed(form)
        form.sink(
            "OUTPUT",
            "Block types",
            "The blocks with their cluster and their distance to its centre.",
            Source.VectorAnyGeometry,
        )
        form.report("The map, each cluster's composition and size, the dendrogram and any scores.")
        form.file_output(
            "TABLE",
            "Dissimilarity table in use",
            "The table as a CSV file, ready to edit and to use again.",
            "CSV files (*.csv)",
            optional=True,
        )
        form.returns(
            float, F_MEASURE="Matched F-measure against the known types", KAPPA="Matched kappa against the known types"
        )

    def work(self, run: Run) -> dict[str, Any]:

        from ..core.blocks.dissimilarity import preset, read_dissimilarities
        from ..core.blocks.shares import read_shares
        from ..core.blocks.typology import ClusterSettings, classify_blocks
        from ..core.reports.blocks import write_blocks_report
        from .support import styles, tables

        blocks = run.features("INPUT")
        report = run.destinations.optional_draft("REPORT")
        path = run.path("DISSIMILARITY")
        given = read_dissimilarities(path) if path else None
        reading = replace(block_parameters.read_settings(run), truth_field=run.text("TRUTH_FIELD"))
        usable = read_shares(blocks, reading, run.progress.part(0, 0.15))
        dissimilarities = given or preset(run.text("PRESET"), usable.fields)
        run.progress.info(f"Dissimilarities: {dissimilarities.source}.")
        settings = ClusterSettings(
            clusters=run.integer("CLUSTERS"),
            runs=run.integer("RUNS"),
            seed=run.integer("SEED"),
            centre=run.text("CENTRES"),
            truth_field=run.text("TRUTH_FIELD"),
            fit_curve=run.flag("FIT_CURVE"),
        )
        typology = classify_blocks(usable, dissimilarities, settings, run.progress.part(0.15, 0.8))

        fields = tables.fields(cluster=int, distance=float)
        columns = [tables.null_unless(typology.clusters > 0, typology.clusters), typology.distances]
        others = tr("No cluster") if any(typology.left_out) else ""
        style = styles.categorised("cluster", styles.of_legend(typology.legend), others)
        run.destinations.write("OUTPUT", tables.annotated_table(blocks, fields, columns, style))
        if report:
            write_blocks_report(typology, settings, blocks.name, report)
        if table_output := run.destinations.optional_draft("TABLE"):
            dissimilarities.write(table_output)

        if typology.best is None:
            return {"F_MEASURE": None, "KAPPA": None}
        return {"F_MEASURE": typology.best.matched_f, "KAPPA": typology.best.matched_kappa}
