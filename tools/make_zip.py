"""Writes the zip for QGIS's 'Install from ZIP' and the official plugin repository."""

from __future__ import annotations

import configparser
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONTENTS = (
    "__init__.py",
    "plugin.py",
    "metadata.txt",
    "LICENSE",
    "*.md",
    "algorithms/**/*.py",
    "core/**/*.py",
    "gui/**/*.py",
    "models/*",
    "resources/**/*.*",
    "docs/**/*.*",
)


def make_zip(folder: Path) -> Path:
    """Writes landsight-VERSION.zip in the folder, and gives its path."""
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"landsight-{metadata['general']['version']}.zip"
    files = []
    for pattern in CONTENTS:
        files += [file for file in ROOT.glob(pattern) if not file.name.startswith(".")]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(files):
            archive.write(file, Path("landsight", file.relative_to(ROOT)))
    return path


if __name__ == "__main__":
    print(make_zip(Path(sys.argv[1])))
