"""The algorithm landsight:checkenvironment."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import Qgis, QgsProcessingParameterFile

from ..core.errors import LandsightError
from ..core.language import tr
from .support.base import Algorithm
from .support.form import Form

if TYPE_CHECKING:
    from .support.run import Run


class CheckEnvironment(Algorithm):
    """Checks the packages and devices that Landsight needs, and installs packages on request."""

    title = "Check environment"
    section = "preparation"
    keywords = "install,onnxruntime,cuda,gpu,pytorch,setup,diagnose"
    summary = (
        "Checks what Landsight needs, runs the shipped model once, and installs what is missing if you ask.",
        "Packages go into a folder in your QGIS profile. QGIS's own are never changed, and a failed installation "
        "leaves the earlier one working. With an NVIDIA card, the CUDA libraries are installed too.",
    )

    def define(self, form: Form) -> None:
        form.flag(
            "INSTALL", "Install ONNX Runtime, to run networks", "Downloads about 60 MB, or 2 GB with an NVIDIA card."
        )
        form.flag(
            "TRAINING",
            "Also install PyTorch, to train",
            "Downloads up to 4 GB. It needs the box above to be ticked too.",
        )
        form.add(
            QgsProcessingParameterFile(
                "WHEELS", "Install from this folder", Qgis.ProcessingFileParameterBehavior.Folder, optional=True
            ),
            "For a computer without internet: a folder of .whl files. The report gives the command that fills it.",
        )
        form.report("What was found, and the cure for each problem.")
        form.returns(str, DEVICE="Device that networks run on: cuda, cpu or none")

    def work(self, run: Run) -> dict[str, Any]:
        from ..core.environment.check import Finding, check
        from ..core.environment.install import install
        from ..core.geo.session import gdal_version
        from ..core.reports.environment import write_environment_report

        installing = run.flag("INSTALL")
        if run.flag("TRAINING") and not installing:
            raise LandsightError(tr("TRAINING only adds to INSTALL. Tick both to install the training packages."))
        if run.path("WHEELS") and not installing:
            raise LandsightError(tr("WHEELS only says where INSTALL finds the packages. Tick INSTALL too."))
        check_begins_at = 0.0
        if installing:
            check_begins_at = 0.8
            install(run.flag("TRAINING"), run.progress.part(0, check_begins_at), run.path("WHEELS"))

        host = [Finding("QGIS", Qgis.version()), Finding("GDAL", gdal_version())]
        findings, device = check(host, run.progress.part(check_begins_at, 1))
        for finding in findings:
            message = f"{finding.subject}: {finding.found}. {finding.cure}".strip()
            if finding.cure and not finding.is_optional:
                run.progress.warn(message)
            else:
                run.progress.info(message)
        if report := run.destinations.optional_draft("REPORT"):
            write_environment_report(findings, device, report)
        return {"DEVICE": device}
