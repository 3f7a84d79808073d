"""Known answers for HSBD and for the scores of a clustering, with their sources."""

from typing import NamedTuple

# Published: Table I of Kurtz, Passat, Gançarski and Puissant (2012). A histogram semantic-based distance for
# multiresolution image classification. ICIP, 1157-1160. doi:10.1109/ICIP.2012.6467070
# The paper prints the upper triangle. It is mirrored here, with a zero diagonal.
KURTZ_CLASSES = [
    "Shadow",
    "Water",
    "Road",
    "Railway",
    "Bare soil",
    "Herbaceous vegetation",
    "Forest",
    "Slate roof",
    "Red tile roof",
    "Gray tile roof",
    "Metallic roof",
]
KURTZ_TABLE = [
    [0.0, 0.1, 1.0, 1.0, 1.0, 1.0, 0.8, 0.8, 0.8, 0.8, 0.8],
    [0.1, 0.0, 0.5, 0.5, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    [1.0, 0.5, 0.0, 0.1, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    [1.0, 0.5, 0.1, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    [1.0, 1.0, 1.0, 1.0, 0.0, 0.1, 0.8, 1.0, 1.0, 1.0, 1.0],
    [1.0, 1.0, 1.0, 1.0, 0.1, 0.0, 0.8, 1.0, 1.0, 1.0, 1.0],
    [0.8, 1.0, 1.0, 1.0, 0.8, 0.8, 0.0, 1.0, 1.0, 1.0, 1.0],
    [0.8, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.1, 0.4, 0.9],
    [0.8, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.1, 0.0, 0.4, 0.9],
    [0.8, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.4, 0.4, 0.0, 0.1],
    [0.8, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.9, 0.9, 0.1, 0.0],
]
KURTZ_STAGE_COUNT = 7  # with the leaves

# Computed, not published: worked from that table in exact fractions, with average linkage and the Manhattan distance
# at each stage. The paper names no linkage. Classes are numbered from 0.
WORKED_TOLERANCE = 1e-9
WORKED_STAGE_HEIGHTS = [0.0, 0.1, 0.65, 0.75, 0.8, 0.95, 0.991666666667]
# The weight of each group of classes in the embedding.
WORKED_EMBEDDING = {
    (0,): 0.1,
    (1,): 0.1,
    (2,): 0.1,
    (3,): 0.1,
    (4,): 0.1,
    (5,): 0.1,
    (6,): 0.8,
    (7,): 0.1,
    (8,): 0.1,
    (9,): 0.1,
    (10,): 0.1,
    (0, 1): 0.65,
    (2, 3): 0.65,
    (4, 5): 0.7,
    (7, 8): 0.55,
    (9, 10): 0.55,
    (7, 8, 9, 10): 0.3,
    (0, 1, 2, 3): 0.2,
    (4, 5, 6): 0.191666666667,
    (0, 1, 2, 3, 7, 8, 9, 10): 0.0416666666667,
}


class WorkedPair(NamedTuple):
    """Two histograms, and the HSBD between them."""

    a: list[int]
    b: list[int]
    of_shares: float  # once each histogram adds up to 1
    of_counts: float | None = None  # as they stand
    table: list[list[float]] = KURTZ_TABLE


WORKED_PAIRS = {
    "red tile against slate houses (histograms from the paper)": WorkedPair(
        a=[0, 0, 0, 0, 0, 0, 0, 4, 21, 0, 0], b=[0, 0, 0, 0, 0, 0, 0, 22, 3, 0, 0], of_shares=0.144, of_counts=3.6
    ),
    "slate against red tile": WorkedPair(
        a=[0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], b=[0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0], of_shares=0.2, of_counts=0.2
    ),
    "slate against metallic": WorkedPair(
        a=[0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], b=[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1], of_shares=1.3, of_counts=1.3
    ),
    "water against road": WorkedPair(
        a=[0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0], b=[0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], of_shares=1.5, of_counts=1.5
    ),
    "grass against forest": WorkedPair(
        a=[0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0], b=[0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], of_shares=1.6, of_counts=1.6
    ),
    "shadow against slate": WorkedPair(
        a=[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], b=[0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], of_shares=1.9, of_counts=1.9
    ),
    "forest against road": WorkedPair(
        a=[0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0],
        b=[0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0],
        of_shares=1.98333333333,
        of_counts=1.98333333333,
    ),
    "housing against industry": WorkedPair(
        a=[8, 0, 15, 0, 2, 25, 5, 12, 28, 5, 0],
        b=[6, 2, 20, 10, 12, 5, 0, 0, 0, 10, 35],
        of_shares=0.8415,
        of_counts=84.15,
    ),
    "unequal totals": WorkedPair(
        a=[3, 0, 7, 1, 0, 9, 14, 2, 4, 0, 0],
        b=[10, 25, 5, 0, 30, 8, 2, 6, 11, 20, 3],
        of_shares=0.905972222222,
        of_counts=103.233333333,
    ),
    "same composition, double size": WorkedPair(
        a=[1, 0, 2, 0, 0, 3, 0, 0, 4, 0, 0], b=[2, 0, 4, 0, 0, 6, 0, 0, 8, 0, 0], of_shares=0.0, of_counts=9.91666666667
    ),
    "all ones: equals Manhattan": WorkedPair(
        a=[5, 3, 2], b=[1, 1, 8], of_shares=1.2, table=[[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    ),
    "partial: only classes 0 and 1 related": WorkedPair(
        a=[5, 0, 5, 0],
        b=[0, 5, 2, 3],
        of_shares=0.8,
        table=[[0, 0.2, 1, 1], [0.2, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]],
    ),
    "tie: pair (0,1) joins before (1,2)": WorkedPair(
        a=[0, 1, 0], b=[0, 0, 1], of_shares=1.2, table=[[0, 0.2, 1], [0.2, 0, 0.2], [1, 0.2, 0]]
    ),
    "zero dissimilarity": WorkedPair(a=[4, 0, 1], b=[0, 3, 2], of_shares=0.4, table=[[0, 0, 1], [0, 0, 1], [1, 1, 0]]),
}

# Published: Manning, Raghavan and Schütze (2008). Introduction to Information Retrieval, section 16.3, as quoted at
# grindskills.com/rand-index-calculation. There are 17 items, and the book's class symbols are written a, b and c.
MANNING_CLUSTERS = [1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3]
MANNING_TYPES = ["a", "a", "a", "a", "a", "b", "a", "b", "b", "b", "b", "c", "a", "a", "c", "c", "c"]
# Pairs that are together in both, in the clusters only, in the types only, and in neither.
MANNING_PAIR_COUNTS = (20, 20, 24, 72)
# Computed from those items, not published. The book rounds the first to 0.48.
MANNING_SCORES = {
    "pair_f": 0.47619047619,
    "pair_kappa": 0.242914979757,
    "matched_f": 0.702741702742,
    "weighted_f": 0.706900942195,
    "matched_kappa": 0.55497382199,
}
