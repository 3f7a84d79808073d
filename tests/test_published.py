"""The published examples on accuracy, against the core's mathematics."""

import numpy as np
import pytest
import shapely

from landsight.core.accuracy.estimates import Z_95, Design, estimate
from landsight.core.accuracy.giou import shape_scores
from landsight.core.accuracy.matrix import kappa_variance, score
from landsight.core.accuracy.sampling import allocate, sample_size
from landsight.core.arithmetic import mean_of_known


def check(example, ours):
    """Every published and computed figure must be among ours, and agree."""
    for key, wanted in (example.get("expected", {}) | example.get("expected_from_other_software", {})).items():
        assert np.allclose(ours[key], wanted["value"], rtol=0, atol=wanted["tolerance"]), key
    for key, wanted in example.get("computed", {}).items():
        assert np.allclose(ours[key], wanted, rtol=0, atol=1e-9), key


def from_counts(counts, areas):
    rows, columns = (np.repeat(index.ravel(), np.ravel(counts)) for index in np.indices(np.shape(counts)))
    return estimate(Design(rows, np.divide(areas, sum(areas))), rows, columns, len(counts))


def figures(weighted, hectares=1.0):
    found = {"proportions": weighted.proportions}
    lists = {
        "users_accuracy": weighted.users,
        "producers_accuracy": weighted.producers,
        "iou": weighted.iou,
        "area_share": weighted.share,
    }
    for key, estimates in (lists | {"overall_accuracy": [weighted.overall]}).items():
        found[key], found[f"{key}_se"] = np.array([(each.value, each.error) for each in estimates]).T
        found[f"{key}_half_width"] = Z_95 * found[f"{key}_se"]
    return found | {f"area{kind}_ha": hectares * found[f"area_share{kind}"] for kind in ("", "_se", "_half_width")}


def test_congalton(published):
    example = published("congalton_kappa")
    s = score(counts := example["inputs"]["counts"])
    ours = {
        "overall_accuracy": s.overall,
        "users_accuracy": s.users,
        "producers_accuracy": s.producers,
        "kappa": s.kappa,
    }
    check(example, ours | {"kappa_variance": kappa_variance(counts), "f1": s.f1, "iou": s.iou, "mean_iou": s.mean_iou})


def test_olofsson_2013(published):
    example = published("olofsson2013_example1")
    areas = example["inputs"]["mapped_area_ha"]
    ours = figures(from_counts(example["inputs"]["counts"], areas), sum(areas))
    ours |= {f"deforestation_{key}": ours[key][0] for key in ("area_share", "area_share_se", "area_se_ha")}
    check(example, ours | {"producers_accuracy_first_two": ours["producers_accuracy"][:2]})


def test_olofsson_2014(published):
    example = published("olofsson2014_example")
    given = example["inputs"]
    check(
        example,
        figures(
            from_counts(given["counts"], given["mapped_pixels"]), sum(given["mapped_pixels"]) * given["pixel_area_ha"]
        ),
    )


def test_stehman_2014(published):
    example = published("stehman2014_example")
    given = example["inputs"]
    design = Design(np.subtract(given["stratum"], 1), np.divide(given["stratum_pixels"], sum(given["stratum_pixels"])))
    ours = figures(
        estimate(design, *(np.searchsorted(given["classes"], given[side]) for side in ("map", "reference")), 4)
    )
    for key in ("area_share", "users_accuracy", "producers_accuracy"):
        for index, name in enumerate("ABCD"):
            ours |= {f"{key}_{name}": ours[key][index], f"{key}_{name}_se": ours[f"{key}_se"][index]}
    check(example, ours | {"proportion_map_B_reference_C": ours["proportions"][1, 2]})


def test_sample_size_and_allocation(published):
    example = published("olofsson2014_sample_size")
    given = example["inputs"]
    del example["computed"]["n_unrounded"]
    n = sample_size(given["area_share"], given["expected_users_accuracy"], given["target_se_overall_accuracy"])
    kinds = {"proportional": 0, "minimum_75": 75, "minimum_50": 50}
    check(
        example,
        {"n": n} | {f"allocation_{kind}": allocate(n, given["area_share"], least) for kind, least in kinds.items()},
    )


def test_pontius(published):
    for case in published("pontius_quantity_allocation")["cases"]:
        given = case["inputs"]
        s = score(
            from_counts(given["counts"], given["mapped_area"]).proportions
            if "mapped_area" in given
            else given["counts"]
        )
        check(case, {"quantity": s.quantity, "allocation": s.allocation})


def test_torchvision_boxes(published):
    example = published("torchvision_giou")
    for case in example["cases"]:
        a, b = (shapely.box(*np.transpose(case["inputs"][side])) for side in "ab")
        shape = (len(a),) if case["name"].startswith("a[i]") else (len(a), len(b))
        pairs = (a, b) if len(shape) == 1 else (np.repeat(a, len(b)), np.tile(b, len(a)))
        box, hull = (shape_scores(*pairs, enclosure).T.reshape(2, *shape) for enclosure in ("box", "hull"))
        check(case, {"iou": box[0], "giou_box": box[1], "giou_hull": hull[1]})
    bent = example["computed"]["non_convex_shape_against_itself"]
    shape = shapely.from_wkt([bent["wkt"]])
    for enclosure in ("hull", "box"):
        assert shape_scores(shape, shape, enclosure)[0] == pytest.approx([bent["iou"], bent[f"giou_{enclosure}"]])


def test_the_arithmetic_of_choi_2019(published):
    example = published("choi2019_tables")
    areas, implied = example["inputs"]["area_ha"], example["computed"]["ndvi_implied_by_areas_and_iou"]
    means = {
        f"mean_{key}": mean_of_known(values) for key, values in example["inputs"]["class_percent"].items() if values
    }
    check({"expected": example["expected"]}, means | {"total_area_ha": sum(areas["reference"])})
    # Any matrix with the paper's areas and these intersections; one off-diagonal cell is free.
    hits = np.array(implied["intersection_ha"])
    rows, columns = np.subtract(areas["ndvi"], hits), np.subtract(areas["reference"], hits)
    s = score(
        [
            [hits[0], 0, rows[0]],
            [rows[1] - columns[2] + rows[0], hits[1], columns[2] - rows[0]],
            [rows[2] - columns[1], columns[1], hits[2]],
        ]
    )
    assert 100 * s.iou == pytest.approx(example["inputs"]["class_percent"]["ndvi_iou"])
    assert (s.overall, *s.users, *s.producers) == pytest.approx(
        [implied["overall_accuracy"], *implied["users_accuracy"], *implied["producers_accuracy"]]
    )
    assert s.quantity == pytest.approx(example["computed"]["quantity_disagreement"]["ndvi"])
