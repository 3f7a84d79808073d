"""What an assessment says in words: why pixels or points were left out, and how the codes were read."""

from __future__ import annotations

from collections import Counter

from ..errors import LandsightError
from ..labels.classmap import (
    CONFLICT,
    LEARNT,
    LEFT_OUT,
    LOWEST_CLASS,
    NO_DATA,
    OTHER_PART,
    UNMAPPED,
    UNMATCHED,
    listed,
)
from ..labels.pairing import Pairing
from ..language import tr
from .tally import Pair

# Why pixels or points are not scored. The table of metrics has these words in every language.
OFF_THE_MAP = "Outside the map"
NODATA_ON_MAP = "Nodata on the map"
LEARNT_FROM = "Ground that a model learnt from"
UNSURE_POINT = "Marked as unsure"
_REASONS = {
    NO_DATA: "No reference, or no label",
    LEFT_OUT: "Left out by the class map",
    UNMATCHED: "Code with no class",
    CONFLICT: "Overlapping polygons of different classes (conflict)",
    OTHER_PART: "In the other half of the checkerboard",
    LEARNT: LEARNT_FROM,
    UNMAPPED: NODATA_ON_MAP,
}


def reason_text(reason: str) -> str:
    """A reason for leaving something out, in the user's language."""
    return {
        OFF_THE_MAP: tr("Outside the map"),
        UNSURE_POINT: tr("Marked as unsure"),
        NODATA_ON_MAP: tr("Nodata on the map"),
        LEARNT_FROM: tr("Ground that a model learnt from"),
        _REASONS[NO_DATA]: tr("No reference, or no label"),
        _REASONS[LEFT_OUT]: tr("Left out by the class map"),
        _REASONS[UNMATCHED]: tr("Code with no class"),
        _REASONS[CONFLICT]: tr("Overlapping polygons of different classes (conflict)"),
        _REASONS[OTHER_PART]: tr("In the other half of the checkerboard"),
    }[reason]


def left_out_by_reason(counts: Counter[Pair]) -> Counter[str]:
    """Adds up the pixels or points that cannot be scored, under the reason for each."""
    left_out: Counter[str] = Counter()
    for pair, count in counts.items():
        if reason := _reason(pair):
            left_out[reason] += count
    return left_out


def _reason(pair: Pair) -> str | None:
    """Why a pixel or a point is not scored, or None if it is scored."""
    mapped, actual = pair
    return NODATA_ON_MAP if mapped < LOWEST_CLASS else _REASONS.get(actual)


def nothing_to_score(left_out: Counter[str], unit: str) -> LandsightError:
    """The error for an assessment in which every "pixel" or "point" was left out."""
    reasons = "; ".join(f"{reason_text(reason).lower()}: {count:,}" for reason, count in left_out.items())
    return LandsightError(
        tr(
            "No {unit} has a class both on the map and in the reference, so their data do not overlap ({reasons}). "
            "Check the layers' nodata values, FIELD and CLASS_MAP.",
            unit=unit,
            reasons=reasons,
        )
    )


def code_notes(pairing: Pairing, part: str) -> list[str]:
    """Sentences that say how the codes became classes, and which part of the reference was used."""
    notes = [*pairing.notes, tr("Codes match by value: 1, 1.0 and “01” are one code, and text ignores letter case.")]
    if part != "all":
        notes.append(tr("Only half of the reference is used: the “{part}” squares of a checkerboard.", part=part))
    return notes


def code_warnings(pairing: Pairing) -> list[str]:
    """A warning about the reference's codes that match no class, if there are any."""
    unmatched = pairing.class_maps[-1].codes_giving(UNMATCHED, pairing.codes[-1].values)
    if not unmatched:
        return []
    return [tr("Codes that match no class, and are left out: {codes}.", codes=listed(unmatched))]


def learnt_sentence(learnt: float, scored: float) -> str:
    """Says how much of the reference lies on ground that a model learnt from, and how much else there is."""
    if not scored:
        return tr(
            "There are no scores, because a model learnt from all the ground that could be scored. A score there "
            "would only show that it remembers its labels. Assess it on other ground, or train it on a part only."
        )
    return tr(
        "A model learnt from {share:.1%} of the ground that could be scored. That part is left out of all scores.",
        share=learnt / (learnt + scored),
    )


def conflict_warnings(counts: Counter[Pair]) -> list[str]:
    """A warning about pixels under reference polygons of different classes, if there are any."""
    conflicts = sum(count for (_, actual), count in counts.items() if actual == CONFLICT)
    if not conflicts:
        return []
    return [
        tr("Reference polygons of different classes overlap on {count:,} pixels, which are left out.", count=conflicts)
    ]


def unsampled_warning(map_name: str, classes: list[int]) -> str:
    """The warning for a map with classes on which no point lies."""
    return tr(
        "No point lies on the class {codes} of {name}, so nothing can be weighted by area. Label points there too.",
        codes=listed(classes),
        name=map_name,
    )


def single_point_warning(map_name: str) -> str:
    """The warning for a design in which a stratum has only one point."""
    return tr(
        "A stratum of {name} has only one point, so there are no standard errors and the intervals are wide. "
        "Label more points there.",
        name=map_name,
    )
