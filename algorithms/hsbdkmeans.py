"""The algorithm landsight:hsbdkmeans."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.blocks.options import SHARE_SCALES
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
        "Under the HSBD distance (Kurtz et al. 2012), a block of red roofs and one of slate roofs land together, "
        "although their histograms share no class. Say how unlike the classes are with a table or a preset, or label "
        "a few blocks to have the table fitted. With none of these, the distance is the plain Manhattan one.",
    )

    def define(self, form: Form) -> None:
        block_parameters.histogram_layer(form)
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
        form.field(
            "TYPE_FIELD",
            "Labels",
            "A field in which you have given a type to a few blocks, about ten of each type. They guide the "
            "clustering. Without a table or a preset, the table is fitted to them.",
            parent="INPUT",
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
        form.choice(
            "SHARES",
            "Shares to compare",
            "'plain' follows the paper. 'root' takes square roots, which gives small classes more weight. "
            "'auto' takes roots with building form, or where they suit the labels that the table was fitted to.",
            SHARE_SCALES,
        )
        form.flag(
            "FIT_CURVE",
            "Try other numbers of clusters",
            "Charts the fit and the stability of each number, and suggests one. It takes up to 20 times as long.",
        )
        parameters.seed(form)
        form.sink(
            "OUTPUT",
            "Block types",
            "The blocks with their cluster and their distance to its centre.",
            Source.VectorAnyGeometry,
        )
        form.report("The map, each cluster's composition and size, the dendrogram and any scores.")
        block_parameters.reusable_outputs(form)
        form.returns(
            float,
            F_MEASURE="Matched F-measure against the known types",
            KAPPA="Matched kappa against the known types",
            PAIR_KAPPA="Pair kappa against the known types",
            STABILITY="Stability",
            SUGGESTED_CLUSTERS="Suggested number of clusters",
        )

    def work(self, run: Run) -> dict[str, Any]:
        import numpy as np

        from ..core.blocks.clustering import ClusterSettings, cluster_blocks
        from ..core.blocks.dissimilarity import preset, read_dissimilarities
        from ..core.blocks.shares import read_shares
        from ..core.blocks.stability import suggested_clusters
        from ..core.reports.blocks import write_blocks_report
        from .support import styles, tables

        layer = run.features("INPUT")
        settings = ClusterSettings(
            clusters=run.integer("CLUSTERS"),
            runs=run.integer("RUNS"),
            seed=run.integer("SEED"),
            centre=run.text("CENTRES"),
            share_scale=run.text("SHARES"),
            type_field=run.text("TYPE_FIELD"),
            truth_field=run.text("TRUTH_FIELD"),
            fit_curve=run.flag("FIT_CURVE"),
        )
        path = run.path("DISSIMILARITY")
        table = read_dissimilarities(path) if path else None
        label_fields = [name for name in (settings.type_field, settings.truth_field) if name]
        reading = replace(block_parameters.read_settings(run), label_fields=label_fields)
        blocks = read_shares(layer, reading, run.progress.part(0, 0.15))
        is_to_be_fitted = settings.type_field and run.text("PRESET") == "none"
        if table is None and not is_to_be_fitted:
            table = preset(run.text("PRESET"), blocks.fields)
        result = cluster_blocks(blocks, table, settings, run.progress.part(0.15, 0.8))

        clusters = result.typed.numbers()
        distances = result.typed.blocks.for_every_feature(result.distances, missing=np.nan)
        fields = tables.fields(cluster=int, distance=float)
        columns = [tables.null_unless(clusters > 0, clusters), distances]
        others = tr("No cluster") if any(blocks.left_out) else ""
        style = styles.categorised("cluster", styles.of_legend(result.typed.legend), others)
        run.destinations.write("OUTPUT", tables.annotated_table(layer, fields, columns, style))
        if report := run.destinations.optional_draft("REPORT"):
            write_blocks_report(result, settings, layer.name, report)
        block_parameters.write_reusable_outputs(run, result.typology)

        best = result.best
        return {
            "F_MEASURE": best.matched_f if best else None,
            "KAPPA": best.matched_kappa if best else None,
            "PAIR_KAPPA": best.pair_kappa if best else None,
            "STABILITY": result.stability,
            "SUGGESTED_CLUSTERS": suggested_clusters(result.trials),
        }
