"""The choices and limits that the dialogs of the block algorithms show. Listing the algorithms imports only these."""

# A block gets a type only if at least this share of it has a known cover.
DEFAULT_MIN_COVERAGE = 0.5
