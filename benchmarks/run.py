"""Times Landsight beside its peers, and judges each ratio against its target: run.py DATA [NAME ...].

Each bench_*.py file here lists its functions in BENCHMARKS. Each takes the data folder, and goes by its own name.
"""

from __future__ import annotations

import importlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from common import OUT
from scenes import Missing
from timing import idle, missed


def find_benchmarks() -> dict[str, Callable[[Path], None]]:
    """Every benchmark by its name, in the order of the files' names."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        for benchmark in importlib.import_module(path.stem).BENCHMARKS:
            if benchmark.__name__ in found:
                sys.exit(f"Two benchmarks are called {benchmark.__name__}. Rename the one in {path.name}.")
            found[benchmark.__name__] = benchmark
    return found


def main() -> None:
    data, names = Path(sys.argv[1]).resolve(), sys.argv[2:]
    known = find_benchmarks()
    if unknown := set(names) - known.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")
    # Emptied first, or a run that was interrupted earlier would resume, and seem fast.
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    os.environ["LANDSIGHT_HOME"] = str(OUT / "home")
    print(f"qgis_process starts in {idle().seconds:.2f} s and {idle().megabytes:.0f} MB, which are taken off its runs.")
    for name in names or known:
        try:
            known[name](data)
        except Missing as error:
            print(f"skipped {name}: it needs {error}")
    print(f"Targets missed: {'; '.join(missed) or 'none'}.")


if __name__ == "__main__":
    main()
