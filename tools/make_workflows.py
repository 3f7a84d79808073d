"""Writes the Modeler workflows in models/: make_workflows.py [NAME ...], by default all of them.

Each tools/workflows/NAME.py has a function `build`, whose result is saved as models/NAME.model3.
The workflows can also be opened and changed in the Modeler itself.
"""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from headless import start_qgis


def write_workflows(names: list[str]) -> None:
    """Writes the workflows with these names, or all if there is none. QGIS must be running."""
    known = sorted(path.stem for path in Path(__file__).with_name("workflows").glob("[!_]*.py"))
    unknown = [name for name in names if name not in known]
    if unknown:
        sys.exit(f"There is no workflow {', '.join(unknown)}. There are: {', '.join(known)}.")
    for name in names or known:
        importlib.import_module(f"workflows.{name}").build().save(name)


if __name__ == "__main__":
    application = start_qgis()
    write_workflows(sys.argv[1:])
