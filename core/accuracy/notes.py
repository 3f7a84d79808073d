"""What an assessment says in words: why pixels or points were left out, and how the codes were read."""

from __future__ import annotations

from collections import Counter

from ..errors import LandsightError
from ..labels.classmap import CONFLICT, LEFT_OUT, LOWEST_CLASS, NO_DATA, UNMATCHED, ClassMap, listed
from ..labels.matching import Codes
from ..language import tr
from .tally import Pair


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
    if mapped < LOWEST_CLASS:
        return tr("Nodata on the map")
    reasons = {
        NO_DATA: tr("No reference, or no label"),
        LEFT_OUT: tr("Left out by the class map"),
        UNMATCHED: tr("Code with no class"),
        CONFLICT: tr("Overlapping polygons of different classes (conflict)"),
    }
    return reasons.get(actual)


def nothing_to_score(left_out: Counter[str], unit: str) -> LandsightError:
    """The error for an assessment in which every "pixel" or "point" was left out."""
    reasons = "; ".join(f"{reason.lower()}: {count:,}" for reason, count in left_out.items())
    return LandsightError(
        f"No {unit} has a class both on the map and in the reference, so their data do not overlap ({reasons}). "
        "Check the layers' nodata values, FIELD and CLASS_MAP."
    )


def code_notes(class_map: ClassMap, codes: Codes, part: str) -> list[str]:
    """Sentences that say how the reference's codes became classes, and which part of it was used."""
    notes = [
        class_map.description,
        tr("Codes match by value: 1, 1.0 and “01” are one code, and text ignores letter case."),
    ]
    if left_out := class_map.codes_giving(LEFT_OUT, codes.values):
        notes.append(tr("Codes left out by the class map: {codes}.", codes=listed(left_out)))
    if part != "all":
        notes.append(tr("Only half of the reference is used: the “{part}” squares of a checkerboard.", part=part))
    return notes


def code_warnings(class_map: ClassMap, codes: Codes) -> list[str]:
    """A warning about the reference's codes that match no class, if there are any."""
    unmatched = class_map.codes_giving(UNMATCHED, codes.values)
    if not unmatched:
        return []
    return [tr("Codes that match no class, and are left out: {codes}.", codes=listed(unmatched))]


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
