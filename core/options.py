"""The choices and limits that dialogs show. Kept apart so that listing the algorithms imports nothing heavy."""

DEVICES = ("auto", "cuda", "cpu")
PRECISIONS = ("fast", "exact")
PARTS = ("all", "fitting", "scoring")
ENCLOSURES = ("hull", "box")
DESIGNS = ("stratified", "simple")
PRESETS = ("none", "kurtz2012", "egis")
CENTRES = ("mean", "median")

DEFAULT_POINTS, MAX_POINTS = 1000, 1_000_000
MIN_TILE, MAX_TILE = 64, 8192
MAX_CLUSTERS, MAX_RUNS = 255, 1000
SHARE_PREFIX = "share_"
