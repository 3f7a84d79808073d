"""The defaults and limits that the dialogs show. Importing them loads nothing heavy."""

DEFAULT_MINIMUM_HECTARES = 0.1
# How far a smoothed border may stray from the pixels' own, in pixels.
DEFAULT_SMOOTHING = 1.0
MAX_SMOOTHING = 20.0
# Begins the name of each field that holds a class's hectares in a zone.
HECTARES_PREFIX = "ha_"
