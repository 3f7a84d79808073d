"""The report of `checkenvironment`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..environment.check import Finding
from ..language import tr
from .page import table, tag, write_page


def write_environment_report(findings: Sequence[Finding], device: str, path: Path) -> None:
    """Writes what was found, and what to do about anything that is wrong. `device` is where networks would run."""
    if device == "none":
        advice = tr("Networks cannot run yet. Run Check environment again with INSTALL ticked.")
        verdict = tag("p", advice, class_="warning")
    else:
        verdict = tag("p", tr("Networks run on the {device}.", device=device.upper()), class_="lead")
    headings = ["", tr("Found"), tr("What to do")]
    rows = [[finding.subject, finding.found, finding.cure or "\N{CHECK MARK}"] for finding in findings]
    write_page(path, tr("Landsight's environment"), verdict, table(headings, rows, kind="words"))
