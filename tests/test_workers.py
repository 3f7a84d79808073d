"""Worker processes: their pipes, their end, and the Python and C++ runtime that they get. No test needs QGIS."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from landsight.core.environment import install
from landsight.core.environment.check import package_status
from landsight.core.environment.probe import PackageInfo, TryPackage, worker_python
from landsight.core.errors import Cancelled, LandsightError, UnfitSystem
from landsight.core.progress import SILENT, Progress
from landsight.core.runtime import children, pythons
from landsight.core.runtime.pythons import VERSION, Python
from landsight.core.runtime.service import ChildStopped, Service

PATIENCE = 90  # seconds; only a failing test waits so long
# macOS's words, from a report about the QGIS 4.0 bundle.
REFUSED = (
    "dlopen(sapling.so, 0x0002): tried: 'sapling.so' (code signature in <E3DFDFE6> 'sapling.so' not valid for use in "
    "process: mapping process and mapped file (non-platform) have different Team IDs)"
)
# Says that it has begun, and then works for ever. The file stays open while the process lives.
ENDLESS = """
import os, time
held = open("held", "w")
with open("pid.draft", "w") as file:
    file.write(str(os.getpid()))
os.rename("pid.draft", "pid")
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(children, "_last_working", {})


def package(source, name="sapling"):
    """Writes a package of one module, and returns the folders for a worker to search."""
    folder = Path("꾸러미 ő").absolute()
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(f"__version__ = '1'\n{source}", encoding="utf-8")
    return [folder]


def worker(source="", packages=()):
    return Service("environment.probe", "test", package(source), packages)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended():
    """Whether the process that ran ENDLESS has gone. Windows deletes a file only when nobody has it open."""
    try:
        if sys.platform == "win32":
            Path("held").unlink(missing_ok=True)
            return True
        return Path(f"/proc/{Path('pid').read_text()}/stat").read_text().split()[2] == "Z"
    except PermissionError:
        return False
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_every_byte_passes_the_pipes_unchanged():
    """In text mode, Windows would change line ends, and stop at the byte 26."""
    echo = "i, o = runpy.run_path(sys.argv[1])['_take_pipes'](); o.write(i.read()); o.flush()"
    arrays = [np.arange(3 * 2**20).astype(np.uint8), np.full((2, 3), 0x0D0A1A, np.int64)]
    sent = BytesIO()
    children.write_message(sent, {"text": "숲\r\n"}, arrays)
    command = [sys.executable, "-c", f"import runpy, sys; {echo}", ROOT / "core/runtime/launch.py"]
    done = subprocess.run(command, input=sent.getvalue(), capture_output=True, timeout=PATIENCE, check=True)
    message, received = children.read_message(BytesIO(done.stdout))
    assert message == {"text": "숲\r\n"} and all(map(np.array_equal, arrays, received))


def test_a_library_that_prints_or_reads_the_standard_input_disturbs_nothing():
    """On Windows, loading a DLL looks at the standard input, which must thus not be the pipe that is being read."""
    source = "import os, scipy.linalg; os.write(1, b'noise\\n' * 50_000); __version__ = repr(os.read(0, 1))"
    deadline = time.monotonic() + PATIENCE
    patient = Progress(is_cancelled=lambda: time.monotonic() > deadline)
    with worker(source) as service, ThreadPoolExecutor(3) as threads:
        replies = threads.map(lambda name: service.call(TryPackage(name), patient), ["sapling", "absent", "numpy"])
        assert [reply.version for reply in replies] == ["b''", "", np.__version__]


def test_a_crash_is_reported_with_the_workers_last_words():
    source = "import os; print('숲 ő', flush=True); os._exit(7)"
    with worker(source) as service, pytest.raises(ChildStopped, match=r"code 7. Its last output:\n숲 ő"):
        service.call(TryPackage("sapling"))


@pytest.mark.parametrize("packages", [(), ("sapling",)], ids=["working", "starting"])
def test_cancelling_ends_the_worker(packages):
    with pytest.raises(Cancelled), worker(ENDLESS, packages) as service:
        service.call(TryPackage("sapling"), Progress(is_cancelled=Path("pid").exists))
    wait_until(has_ended)


def test_a_worker_ends_when_its_parent_is_killed():
    script = """
import sys, pathlib
from landsight.core.environment.probe import Service, TryPackage
Service("environment.probe", "test", [pathlib.Path(sys.argv[1])]).call(TryPackage("sapling"))
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, *package(ENDLESS)], **pipes) as parent:
        try:
            wait_until(Path("pid").exists)
            assert not has_ended()
        finally:
            parent.kill()
    wait_until(has_ended)


def count_starts(monkeypatch):
    started, child = [], children.Child
    monkeypatch.setattr(children, "Child", lambda python, *rest: started.append(python) or child(python, *rest))
    return started


@pytest.mark.parametrize("name", ["sapling", "absent"])
def test_the_usual_start_takes_one_process(monkeypatch, name):
    started = count_starts(monkeypatch)
    with worker(packages=(name,)) as service:
        service.call(TryPackage(name))
    assert len(started) == 1


@pytest.mark.parametrize("failure", [f"raise ImportError({REFUSED!r})", "os._exit(5)"], ids=["refused", "crash"])
def test_the_first_python_that_loads_the_packages_is_kept(monkeypatch, failure):
    Path("text.exe").write_text("not a program")
    own = Python(Path(sys.executable))
    other = Python(Path(sys.executable), is_separate=True, has_own_packages=False)
    listed = [Python(Path("text.exe").absolute()), own, other]
    monkeypatch.setattr(children, "candidates", lambda: listed)
    started = count_starts(monkeypatch)
    for _ in range(2):
        with worker(f"import os, sys\nif not sys.flags.no_site: {failure}", ("sapling",)) as service:
            assert service.call(TryPackage("sapling")) == PackageInfo("1")
    assert started == [*listed, other]


def test_a_package_that_macos_refuses_gets_the_true_cause():
    status = package_status("sapling", package(f"raise ImportError({REFUSED!r})"))
    assert not status.usable
    assert f"signed Python of this QGIS load sapling. Install Python {VERSION} from python.org" in status.found


def test_what_python_prints_as_it_starts_is_ignored(monkeypatch):
    [folder] = package("print('Welcome', end='', flush=True)", "sitecustomize")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    assert package_status("numpy").usable


def test_a_named_python_is_the_only_one_and_is_freed_from_qgis_settings(monkeypatch):
    monkeypatch.setenv("PYTHONHOME", str(Path("QGIS.app").absolute()))
    monkeypatch.setenv("LANDSIGHT_PYTHON", f'"{sys.executable}"')
    assert worker_python(SILENT) == Python(Path(sys.executable), is_separate=True)
    monkeypatch.setenv("LANDSIGHT_PYTHON", "nowhere")
    with pytest.raises(UnfitSystem, match=r"Correct or remove .*LANDSIGHT_PYTHON(?s:.*)\nnowhere: "):
        worker_python(SILENT)


@pytest.mark.parametrize(
    ("platform", "flatpak", "cure"),
    [("win32", 0, "python3-core"), ("darwin", 0, "Homebrew"), ("linux", 1, "flatpak repair"), ("linux", 0, "manager")],
)
def test_each_system_has_its_cure_when_no_python_starts(monkeypatch, platform, flatpak, cure):
    monkeypatch.setattr(children, "candidates", list)
    if flatpak:
        monkeypatch.setenv("FLATPAK_ID", "org.qgis.qgis")
    with pytest.raises(UnfitSystem, match=f"cannot start a Python.*{cure}"), monkeypatch.context() as patched:
        patched.setattr(sys, "platform", platform)
        children.start_child("environment.probe", ("numpy",), [], SILENT)


OSGEO4W = ["O/apps/Python312/python.exe", "O/bin/python.exe"]


@pytest.mark.parametrize(
    ("platform", "executable", "prefix", "expected"),
    [
        ("win32", "O/bin/qgis-ltr-bin.exe", "O/apps/Python312", OSGEO4W),
        ("win32", "O/bin/python.exe", "O/apps/Python312", OSGEO4W),
        ("darwin", "Q/MacOS/QGIS", "Q/MacOS", ["Q/MacOS/bin/python3", f"brew/python{VERSION}"]),
        ("darwin", "Q/MacOS/QGIS", "Q/Frameworks", ["Q/MacOS/python", f"brew/python{VERSION}"]),
        ("linux", "usr/bin/qgis.bin", "usr", [f"usr/bin/python{VERSION}"]),
        ("linux", "app/bin/qgis", "usr", [f"usr/bin/python{VERSION}"]),
    ],
)
def test_the_candidates_of_each_layout(monkeypatch, platform, executable, prefix, expected):
    for name in (executable, *expected, "usr/bin/python", "brew/python3.1"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    monkeypatch.setattr(pythons, "_MACOS_FOLDERS", ["brew"])
    monkeypatch.setenv("PATH", "")
    with monkeypatch.context() as patched:
        for name, value in (("platform", platform), ("executable", executable), ("exec_prefix", prefix)):
            patched.setattr(sys, name, value)
        found = pythons.candidates()
    assert [python.program.as_posix() for python in found] == expected
    assert [python.is_separate for python in found] == [name.startswith("brew") for name in expected]


def test_an_intel_mac_is_told_why_it_cannot_train_before_any_download(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with pytest.raises(LandsightError, match=r"PyTorch for Intel Macs is 2\.2"), monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "darwin")
        install.install(with_training=True)


def test_pip_installs_from_a_folder_into_a_korean_profile(monkeypatch):
    from test_environment import wheel

    monkeypatch.setenv("LANDSIGHT_HOME", str(Path("프로필 ő").absolute()))
    wheel("sapling", "1.0", "import numpy", "Requires-Dist: numpy\n")
    log = []
    folder = Path("wheels").rename("휠 ő")
    install._install_group("training", ("sapling",), Progress(info=log.append), wheels=folder)
    assert package_status("sapling").found == "1.0"
    assert any(line.startswith("Processing") and "휠 ő" in line for line in log)


# What QGIS does, as far as a worker can tell. The stand-in package says which runtime the worker has.
IN_OSGEO4W = """
import json, pathlib, sys
from landsight.core.environment import check, install
from landsight.core.environment.probe import Service, TryInference, TryPackage
from landsight.core.errors import LandsightError
found = {"row": vars(check._cpp_findings()[0])}
with Service("environment.probe", "test", [pathlib.Path(sys.argv[1])], ("onnxruntime",)) as service:
    found["worker"] = service.call(TryPackage("sapling")).version
    try:
        found["device"] = service.call(TryInference("cpu", 1)).device
    except LandsightError as error:
        found["error"] = str(error)
if "error" in found:
    try:
        install.install(with_training=False, wheels=pathlib.Path("no wheels"))
    except LandsightError as error:
        found["install"] = str(error)
print(json.dumps(found))
"""
WHO_AM_I = """
import _winapi, ctypes, sys
__version__ = f"{sys.executable}|{_winapi.GetModuleFileName(ctypes.WinDLL('msvcp140.dll')._handle)}"
"""
# OSGeo4W lets extension modules find DLLs in every folder of the PATH. Wine resets SYSTEMROOT in each new process.
SITECUSTOMIZE = """
import os
for folder in filter(os.path.isdir, os.environ["PATH"].split(";")):
    os.add_dll_directory(folder)
os.environ["SYSTEMROOT"] = os.environ.get("OTHER_WINDOWS", os.environ["SYSTEMROOT"])
"""


@pytest.fixture
def osgeo4w():
    """OSGeo4W's folders: Python in apps/Python312, and again in bin beside a real C++ runtime from before 14.40."""
    if "LANDSIGHT_OLD_RUNTIME" not in os.environ:
        pytest.skip("needs make test-windows")
    root, source = Path("OSGeo4W").absolute(), Path(sys.base_prefix)
    home = root / "apps/Python312"
    for folder in (root / "bin", home):
        folder.mkdir(parents=True)
        for file in [source / "python.exe", source / "zlib.dll", *source.glob("python3*.dll")]:
            shutil.copy(file, folder)
    for file in [*source.glob("Library/bin/*.dll"), *Path(os.environ["LANDSIGHT_OLD_RUNTIME"]).glob("*140*.dll")]:
        if not file.name.startswith("api-ms"):
            shutil.copy(file, root / "bin")
    [folder] = package(WHO_AM_I)
    package(SITECUSTOMIZE, "sitecustomize")
    # The standard library and the packages are too large to copy, so they stay where they are.
    libraries = [folder, source / "Lib", source / "DLLs", source / "Lib/site-packages", os.environ["PYTHONPATH"]]
    settings = {
        "PYTHONHOME": str(home),
        "PYTHONPATH": os.pathsep.join(map(str, libraries)),
        "PYTHONUTF8": "1",
        "PATH": str(root / "bin"),
    }

    def run(**changes):
        command = [root / "bin/python.exe", "-c", IN_OSGEO4W, folder]
        environment = os.environ | settings | changes
        done = subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=PATIENCE, check=False)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize("python", ["apps/Python312/python.exe", "bin/python.exe"], ids=["found", "named"])
def test_in_osgeo4w_the_worker_gets_the_new_runtime_of_the_system(osgeo4w, python):
    program = Path("OSGeo4W", python).absolute()
    found = osgeo4w(LANDSIGHT_PYTHON=str(program)) if python.startswith("bin") else osgeo4w()
    runtime = Path(os.environ["SYSTEMROOT"], "System32/msvcp140.dll")
    assert list(map(Path, found["worker"].split("|"))) == [program, runtime]
    assert (found["device"], found["row"]["cure"]) == ("cpu", "")


def test_with_only_the_old_runtime_the_cure_is_the_redistributable(osgeo4w):
    found = osgeo4w(OTHER_WINDOWS=str(Path("Windows").absolute()))
    assert found["row"]["found"].startswith("14.38") and "found 14.38" in found["error"]
    for text in (found["error"], found["install"], found["row"]["cure"]):
        assert "Visual C++ Redistributable" in text
