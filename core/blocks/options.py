"""The choices and limits that the dialogs of the block algorithms show. Listing the algorithms imports only these."""

# A block gets a type only if at least this share of it has a known cover.
DEFAULT_MIN_COVERAGE = 0.5
# Whether HSBD compares the shares or their square roots.
SHARE_SCALES = ("auto", "plain", "root")

# For cutting blocks from streets, in metres and square metres.
DEFAULT_STREET_WIDTH = 8
DEFAULT_MIN_AREA = 200
DEFAULT_MIN_WIDTH = 10
