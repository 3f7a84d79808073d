"""The choices and limits that dialogs show.

They are kept apart from the code that uses them, so that listing the algorithms imports nothing heavy.
"""

# Where a network runs, and whether it may use lower precision for speed.
DEVICES = ("auto", "cuda", "cpu")
PRECISIONS = ("fast", "exact")
# The side of a network's tile, in pixels.
MIN_TILE = 64
MAX_TILE = 8192

# Which part of a reference is used, so that a map is not scored on the ground that it was fitted to.
PARTS = ("all", "fitting", "scoring")
# The shape that encloses two objects when their overlap is scored: a convex hull or a box.
ENCLOSURES = ("hull", "box")
# How sample points are drawn, and how many.
DESIGNS = ("stratified", "simple")
DEFAULT_POINTS = 1000
MAX_POINTS = 1_000_000

# The built-in dissimilarities between classes, and how the centre of a cluster of blocks is found.
PRESETS = ("none", "kurtz2012", "egis")
CENTRES = ("mean", "median")
MAX_CLUSTERS = 255
MAX_RUNS = 1000
# Begins the name of each field that holds a class's share of a block.
SHARE_PREFIX = "share_"
