"""Published worked examples on accuracy, against the core's mathematics.

Each figure is checked by a function that says where it comes from:

- `published`: printed in the cited source. The tolerance is as a rule half of the last printed digit.
- `other_software`: given by another public implementation, for the same inputs.
- `computed`: not published. It was computed from the published inputs, independently of Landsight.

Error matrices have the map in rows and the reference in columns. Where a docstring says "as given in", the figures
were read in that secondary source and not in the paper itself.
"""

import numpy as np
import pytest
import shapely
from object_scores import shape_scores

from landsight.core.accuracy.estimates import Z_95, Design, estimate
from landsight.core.accuracy.matrix import kappa_variance, score
from landsight.core.accuracy.sampling import allocate, sample_size
from landsight.core.arithmetic import mean_of_known


def published(ours, figure, within):
    np.testing.assert_allclose(ours, figure, rtol=0, atol=within)


def other_software(ours, figure, within):
    np.testing.assert_allclose(ours, figure, rtol=0, atol=within)


def computed(ours, figure):
    np.testing.assert_allclose(ours, figure, rtol=0, atol=1e-9)


def stratified_by_map_class(counts, mapped_areas):
    """The area-weighted estimates for a sample that has these counts, with the map's classes as its strata."""
    rows, columns = np.indices(np.shape(counts))
    mapped = np.repeat(rows.ravel(), np.ravel(counts))
    reference = np.repeat(columns.ravel(), np.ravel(counts))
    design = Design(mapped, np.divide(mapped_areas, sum(mapped_areas)))
    return estimate(design, mapped, reference, len(counts))


def values(estimates):
    return np.array([each.value for each in estimates])


def errors(estimates):
    """The standard errors."""
    return np.array([each.error for each in estimates])


def half_widths(estimates):
    """Half the width of the 95% intervals."""
    return Z_95 * errors(estimates)


def test_congalton():
    """Congalton and Green (1999), Assessing the Accuracy of Remotely Sensed Data: the error matrix of analyst 1.

    As given in the tests of Accord.NET (matrix, kappa, variance) and of boothmanrylan/accuracyAssessmentTools.
    """
    counts = [
        [65, 4, 22, 24],
        [6, 81, 5, 8],
        [0, 11, 85, 19],
        [4, 7, 3, 90],
    ]
    ours = score(counts)

    published(ours.overall, 0.74, within=0.005)
    published(ours.users, [0.57, 0.81, 0.74, 0.87], within=0.005)
    published(ours.producers, [0.87, 0.79, 0.74, 0.64], within=0.005)
    published(ours.kappa, 0.65, within=0.005)
    # The book's variance follows only if two indices of its formula are swapped. This is the correct large-sample
    # value (Fleiss, Cohen and Everitt 1969), from Accord.NET.
    other_software(kappa_variance(counts), 0.00076995084, within=5e-11)

    computed(ours.overall, 0.739631336406)
    computed(ours.kappa, 0.653516270789)
    computed(ours.f1, [0.684210526316, 0.79802955665, 0.739130434783, 0.734693877551])
    computed(ours.iou, [0.52, 0.66393442623, 0.586206896552, 0.58064516129])
    computed(ours.mean_iou, 0.587696621018)


def test_olofsson_2013():
    """Olofsson, Foody, Stehman and Woodcock (2013), Making better use of accuracy data in land change studies.

    Remote Sensing of Environment 129, 122-131, doi:10.1016/j.rse.2012.10.031: example 1. As given in the R packages
    mapaccuracy and teamlucc, and in PyMapAccuracy. The classes are deforestation, stable forest and non-forest.
    """
    counts = [
        [97, 0, 3],
        [3, 279, 18],
        [2, 1, 97],
    ]
    mapped_hectares = [22_353, 1_122_543, 610_228]
    hectares = sum(mapped_hectares)
    ours = stratified_by_map_class(counts, mapped_hectares)
    deforestation = ours.share[0]

    # The area of deforestation, its interval and the third producer's accuracy are reported with values that the
    # counts do not give, so those are checked against other software only.
    published(ours.overall.value, 0.94, within=0.005)
    published(values(ours.users), [0.97, 0.93, 0.97], within=0.005)
    published(values(ours.producers)[:2], [0.48, 0.99], within=0.005)
    published(deforestation.value, 0.026, within=0.0005)
    published(deforestation.error, 0.00613, within=5e-6)
    published(hectares * deforestation.error, 10_751, within=0.5)

    other_software(hectares * values(ours.share), [45_112, 1_050_067, 659_944], within=0.5)
    other_software(hectares * errors(ours.share), [10_751, 17_652, 18_636], within=0.5)
    other_software(hectares * half_widths(ours.share), [21_073, 34_598, 36_526], within=0.5)
    other_software(ours.overall.value, 0.9444168, within=5e-8)
    other_software(values(ours.producers), [0.4806308, 0.9941887, 0.8969259], within=5e-8)
    other_software(half_widths(ours.producers), [0.22453, 0.01133, 0.04121], within=1e-5)

    computed(ours.overall.value, 0.944416781948)
    computed(ours.overall.error, 0.011164399505)
    computed(values(ours.users), [0.97, 0.93, 0.97])
    computed(errors(ours.users), [0.0171446607998, 0.0147555329456, 0.0171446607998])
    computed(values(ours.producers), [0.480630824341, 0.994188677074, 0.896925896765])
    computed(errors(ours.producers), [0.114558455949, 0.00577827861256, 0.0210235532854])
    computed(values(ours.iou), [0.473590955942, 0.924971741343, 0.872716754768])
    computed(errors(ours.iou), [0.111459367846, 0.0155044661949, 0.0251338619766])
    computed(values(ours.share), [0.0257032551546, 0.598286656669, 0.376010088176])
    computed(errors(ours.share), [0.00612572359757, 0.0100574339786, 0.0106179710787])
    computed(
        ours.proportions,
        [
            [0.0123537767132, 0.0, 0.00038207556845],
            [0.00639580451296, 0.594809819705, 0.0383748270777],
            [0.00695367392845, 0.00347683696423, 0.33725318553],
        ],
    )


def test_olofsson_2014():
    """Olofsson, Foody, Herold, Stehman, Woodcock and Wulder (2014), Tables 8 and 9.

    Good practices for estimating area and assessing accuracy of land change. Remote Sensing of Environment 148, 42-57,
    doi:10.1016/j.rse.2014.02.015. As given in the R package mapaccuracy and in boothmanrylan/accuracyAssessmentTools.
    The classes are deforestation, forest gain, stable forest and stable non-forest.
    """
    counts = [
        [66, 0, 5, 4],
        [0, 55, 8, 12],
        [1, 0, 153, 11],
        [2, 1, 9, 313],
    ]
    mapped_pixels = [200_000, 150_000, 3_200_000, 6_450_000]
    hectares_per_pixel = 0.09
    hectares = sum(mapped_pixels) * hectares_per_pixel
    ours = stratified_by_map_class(counts, mapped_pixels)

    published(
        ours.proportions,
        [
            [0.0176, 0, 0.0013, 0.0011],
            [0, 0.011, 0.0016, 0.0024],
            [0.0019, 0, 0.2967, 0.0213],
            [0.004, 0.002, 0.0179, 0.6212],
        ],
        within=5e-5,
    )
    published(ours.overall.value, 0.95, within=0.005)
    published(Z_95 * ours.overall.error, 0.02, within=0.005)
    published(values(ours.users), [0.88, 0.73, 0.93, 0.96], within=0.005)
    published(half_widths(ours.users), [0.07, 0.10, 0.04, 0.02], within=0.005)
    published(values(ours.producers), [0.75, 0.85, 0.93, 0.96], within=0.005)
    published(hectares * values(ours.share), [21_158, 11_686, 285_770, 581_386], within=0.5)
    published(hectares * half_widths(ours.share), [6_158, 3_756, 15_510, 16_282], within=0.5)

    # The second and the fourth of these are printed with values that the counts do not give. These are PyMapAccuracy's.
    other_software(half_widths(ours.producers), [0.21331, 0.2544, 0.03432, 0.01836], within=1e-5)

    computed(ours.overall.value, 0.946511888112)
    computed(ours.overall.error, 0.00943041721559)
    computed(values(ours.users), [0.88, 0.733333333333, 0.927272727273, 0.963076923077])
    computed(errors(ours.users), [0.0377760112641, 0.0514066400637, 0.0202782498717, 0.0104762758605])
    computed(values(ours.producers), [0.748661404831, 0.847156398104, 0.93450890858, 0.961608992831])
    computed(errors(ours.producers), [0.108831557646, 0.12980018404, 0.0175124605442, 0.00936813034777])
    computed(values(ours.iou), [0.679310468924, 0.647644927536, 0.870691718935, 0.927418058203])
    computed(errors(ours.iou), [0.093993396888, 0.0882495992299, 0.0243375341776, 0.0133253898991])
    computed(values(ours.share), [0.0235086247086, 0.0129846153846, 0.317522144522, 0.645984615385])
    computed(errors(ours.share), [0.00349072244108, 0.00212915307563, 0.00879242420532, 0.00922996391851])
    computed(
        ours.proportions,
        [
            [0.0176, 0.0, 0.00133333333333, 0.00106666666667],
            [0.0, 0.011, 0.0016, 0.0024],
            [0.00193939393939, 0.0, 0.296727272727, 0.0213333333333],
            [0.00396923076923, 0.00198461538462, 0.0178615384615, 0.621184615385],
        ],
    )


def test_sample_size_and_allocation():
    """Olofsson et al. (2014), cited above: section 5.1.1, equation 13.

    As given in the Python packages pyeo and landschaft. The two allocations by other software are landschaft's.
    """
    area_shares = [0.02, 0.015, 0.32, 0.645]
    expected_users_accuracies = [0.7, 0.6, 0.9, 0.95]
    target_standard_error = 0.01
    size = sample_size(area_shares, expected_users_accuracies, target_standard_error)

    published(size, 641, within=0)
    # The last argument is the least number of points for a class.
    other_software(allocate(size, area_shares, 0), [13, 10, 205, 413], within=0)
    other_software(allocate(size, area_shares, 75), [75, 75, 163, 328], within=0)
    computed(allocate(size, area_shares, 50), [50, 50, 179, 362])


def test_stehman_2014():
    """Stehman (2014), Table 2: a sample whose strata are not the map's classes.

    Estimating area and map accuracy for stratified random sampling when the strata are different from the map classes.
    International Journal of Remote Sensing 35, 4923-4939, doi:10.1080/01431161.2014.930207. As given in the R package
    mapaccuracy and in boothmanrylan/accuracyAssessmentTools.
    """
    # Four strata of ten points. Each letter is the class of one point.
    stratum_pixels = [40_000, 30_000, 20_000, 10_000]
    mapped = ["AAAAAAABBB", "ABBBBBBBBB", "BBCCCCCCBB", "DDDDDDDDDD"]
    actual = ["AAAAACBABC", "ABBBBBAABB", "CCCCCDDBBA", "DDDDDDDCCB"]
    a, b, c = 0, 1, 2

    def numbered(strata):
        return np.array(["ABCD".index(letter) for letter in "".join(strata)])

    design = Design(np.repeat(np.arange(4), 10), np.divide(stratum_pixels, sum(stratum_pixels)))
    ours = estimate(design, numbered(mapped), numbered(actual), 4)

    published(ours.share[a].value, 0.35, within=0.005)
    published(ours.share[a].error, 0.082, within=0.0005)
    published(ours.share[c].value, 0.20, within=0.005)
    published(ours.share[c].error, 0.064, within=0.0005)
    published(ours.overall.value, 0.63, within=0.005)
    published(ours.overall.error, 0.085, within=0.0005)
    published(ours.users[b].value, 0.574, within=0.0005)
    published(ours.users[b].error, 0.125, within=0.0005)
    published(ours.producers[b].value, 0.794, within=0.0005)
    published(ours.proportions[b, c], 0.08, within=0.005)

    # The printed value leaves out one variance term of the fourth stratum.
    other_software(ours.producers[b].error, 0.116, within=0.001)

    # These are without the finite-population factor. The figures above hold with or without it.
    computed(ours.overall.value, 0.63)
    computed(ours.overall.error, 0.084656167328)
    computed(values(ours.users), [0.741935483871, 0.574468085106, 0.5, 0.7])
    computed(errors(ours.users), [0.164562747174, 0.124802276917, 0.215165741456, 0.152752523165])
    computed(values(ours.producers), [0.657142857143, 0.794117647059, 0.3, 0.636363636364])
    computed(errors(ours.producers), [0.147731798065, 0.116567148241, 0.150443787952, 0.162324185814])
    computed(values(ours.iou), [0.53488372093, 0.5, 0.230769230769, 0.5])
    computed(errors(ours.iou), [0.151124273888, 0.112728286221, 0.122176573301, 0.144827679293])
    computed(values(ours.share), [0.35, 0.34, 0.2, 0.11])
    computed(errors(ours.share), [0.082259751195, 0.0758653778449, 0.0642910050733, 0.0307318148576])
    computed(
        ours.proportions,
        [
            [0.23, 0.04, 0.04, 0.0],
            [0.12, 0.27, 0.08, 0.0],
            [0.0, 0.02, 0.06, 0.04],
            [0.0, 0.01, 0.02, 0.07],
        ],
    )


def test_pontius():
    """Pontius and Millones (2011), Death to Kappa: quantity and allocation disagreement.

    International Journal of Remote Sensing 32(15), 4407-4429, doi:10.1080/01431161.2011.552923. The method is the
    article's. The numbers are from Pontius's workbook PontiusMatrix26.xlsx, as given in the R package teamlucc.
    """
    counts = [
        [11, 12, 13, 14],
        [21, 22, 23, 24],
        [31, 32, 33, 34],
        [41, 42, 43, 44],
    ]
    unweighted = score(counts)
    published(unweighted.quantity, 0.163636, within=5e-7)
    published(unweighted.allocation, 0.586364, within=5e-7)

    weighted = score(stratified_by_map_class(counts, mapped_areas=[100, 200, 300, 400]).proportions)
    published(weighted.quantity, 0.182234, within=5e-7)
    published(weighted.allocation, 0.567193, within=1e-6)  # the source cuts this off instead of rounding it


# The boxes below are (xmin, ymin, xmax, ymax). They and their published figures are from torchvision's
# test/test_ops.py at commit 00673be: TestBoxIou, TestGeneralizedBoxIou and TestGeneralizedBoxIouLoss. It encloses a
# pair in its bounding box, so every figure for the convex hull is computed.


def pair_scores(first, second, enclosure):
    """The IoU and the GIoU of each box in `first` with the box at the same place in `second`."""
    return shape_scores(shapely.box(*np.transpose(first)), shapely.box(*np.transpose(second)), enclosure).T


def score_tables(rows, columns, enclosure):
    """The IoU and the GIoU of every box in `rows` with every box in `columns`, as two tables."""
    first = np.repeat(rows, len(columns), axis=0)
    second = np.tile(columns, (len(rows), 1))
    return pair_scores(first, second, enclosure).reshape(2, len(rows), len(columns))


def test_torchvision_integer_boxes():
    columns = [[0, 0, 100, 100], [0, 0, 50, 50], [200, 200, 300, 300]]
    rows = [*columns, [0, 0, 25, 25]]
    iou, giou_in_box = score_tables(rows, columns, "box")
    _, giou_in_hull = score_tables(rows, columns, "hull")

    published(iou, [[1, 0.25, 0], [0.25, 1, 0], [0, 0, 1], [0.0625, 0.25, 0]], within=5e-5)
    published(
        giou_in_box,
        [[1, 0.25, -0.7778], [0.25, 1, -0.8611], [-0.7778, -0.8611, 1], [0.0625, 0.25, -0.8819]],
        within=5e-5,
    )
    computed(giou_in_hull, [[1, 0.25, -0.6], [0.25, 1, -0.6875], [-0.6, -0.6875, 1], [0.0625, 0.25, -0.696428571429]])


def test_torchvision_float_boxes():
    boxes = [
        [285.3538, 185.5758, 1193.5110, 851.4551],
        [285.1472, 188.7374, 1192.4984, 851.0669],
        [279.2440, 197.9812, 1189.4746, 849.2019],
    ]
    iou, giou = score_tables(boxes, boxes, "box")

    # torchvision expects one table of both, with this tolerance.
    table = [[1, 0.9933, 0.9673], [0.9933, 1, 0.9737], [0.9673, 0.9737, 1]]
    published(iou, table, within=0.001)
    published(giou, table, within=0.001)
    computed(
        iou,
        [
            [1, 0.993335169953, 0.967275067963],
            [0.993335169953, 1, 0.973722265341],
            [0.967275067963, 0.973722265341, 1],
        ],
    )
    computed(
        giou,
        [
            [1, 0.993333957461, 0.967127955004],
            [0.993333957461, 1, 0.973613850491],
            [0.967127955004, 0.973613850491, 1],
        ],
    )


def test_torchvision_pairs():
    """The pairs are equal, nested, side by side and corner to corner. torchvision gives the loss, 1 - GIoU."""
    first = [[-1, -1, 1, 1], [-1, -1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1]]
    second = [[-1, -1, 1, 1], [0, 0, 1, 1], [0, 1, 1, 2], [1, 1, 2, 2]]
    _, giou_in_box = pair_scores(first, second, "box")
    _, giou_in_hull = pair_scores(first, second, "hull")

    published(giou_in_box, [1, 0.25, 0, -0.5], within=1e-9)
    computed(giou_in_hull, [1, 0.25, 0, -0.333333333333])


def test_a_bent_shape_does_not_reach_a_giou_of_one_against_itself():
    """An L of area 3 has a convex hull of area 3.5 and a bounding box of area 4."""
    shape = shapely.from_wkt(["POLYGON ((0 0, 2 0, 2 1, 1 1, 1 2, 0 2, 0 0))"])
    computed(shape_scores(shape, shape, "hull")[0], [1, 0.857142857143])
    computed(shape_scores(shape, shape, "box")[0], [1, 0.75])


def test_the_arithmetic_of_choi_2019():
    """Choi, Lee, You, Rhee and Jeon (2019), Tables 1 and 2 and section 3.3.

    Comparative analysis of generalized intersection over union and error matrix for vegetation cover classification
    assessment. Sensors and Materials, doi:10.18494/SAM.2019.2584. The classes are deciduous trees, coniferous trees
    and watershed.
    """
    reference_hectares = np.array([2187.29, 4136.84, 4783.62])
    ndvi_hectares = np.array([1819.83, 3474.95, 5812.97])
    ndvi_iou_percent = [48.7, 49.2, 50.4]
    ndvi_accuracy_percent = [83.2, 84.0, 80.0]
    deep_learning_accuracy_percent = [94.0, 94.1, 93.0]

    published(reference_hectares.sum(), 11107.75, within=0.005)
    published(mean_of_known(ndvi_iou_percent), 49.4, within=0.05)
    published(mean_of_known(ndvi_accuracy_percent), 82.4, within=0.05)
    published(mean_of_known(deep_learning_accuracy_percent), 93.7, within=0.05)

    # The paper prints no error matrix. Its areas and IoUs imply this diagonal, which is computed. One cell off the
    # diagonal is then free: it is set to zero here, and the others follow from the areas.
    hits = [1312.35201076, 2510.05407507, 3550.98494681]
    committed = ndvi_hectares - hits
    omitted = reference_hectares - hits
    ours = score(
        [
            [hits[0], 0, committed[0]],
            [committed[1] - omitted[2] + committed[0], hits[1], omitted[2] - committed[0]],
            [committed[2] - omitted[1], omitted[1], hits[2]],
        ]
    )
    assert 100 * ours.iou == pytest.approx(ndvi_iou_percent)
    computed(ours.overall, 0.66380599425)
    computed(ours.users, [0.721139892605, 0.722328112654, 0.610872746085])
    computed(ours.producers, [0.599989946811, 0.606756382907, 0.742321703398])
    computed(ours.quantity, 0.0926695325336)
