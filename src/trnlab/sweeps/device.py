"""`trnlab.device`."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from trnlab import standins
from trnlab.backends import framework
from trnlab.backends.base import Backend
from trnlab.backends.neuron.backend import Neuron
from trnlab.backends.neuron.matching import release_of
from trnlab.backends.neuron.readiness import Toolkit, survey
from trnlab.cases.errors import UsageError
from trnlab.report.console import SweepConsole
from trnlab.sweeps import resuming
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import AnyPath, Outcome, Outputs
from trnlab.sweeps.pipeline import run_sweep
from trnlab.trace.releases import RELEASES, Choice

_MEASURING = {"backend", "torch_device", "compile_only", "ignore_findings", "sdk"}
"""The options of its own that decide what a sweep measures."""


class DeviceRequest(Request):
    backend: Literal["neuron", "torch"] = "neuron"
    torch_device: Literal["cpu", "cuda", "neuron"] | None = None
    compile_only: bool = False
    ignore_findings: bool = False
    sdk: Literal["pinned", "latest"] = "pinned"
    install_sdk: bool = False
    resume: str | None = None

    def check(self) -> None:
        if self.debug and standins.is_installed():
            raise UsageError(
                "--debug would run device cases in this process, where `trnlab run` or `pytest --trnlab` has put "
                "stand-ins for the SDK: run `trnlab device` by itself"
            )
        if self.backend == "neuron" and self.torch_device:
            raise UsageError("--torch-device belongs with --backend torch")
        if self.backend == "torch" and not self.torch_device:
            raise UsageError("--backend torch needs --torch-device cpu, cuda or neuron")
        if self.backend == "torch" and (self.compile_only or self.ignore_findings or self.costs):
            raise UsageError(
                "--backend torch runs no kernel, so --compile-only, --ignore-findings and --costs do not apply"
            )

    @property
    def command(self) -> list[str]:
        words = ["--backend", "torch", "--torch-device", self.torch_device] if self.torch_device else []
        words += ["--compile-only"] * self.compile_only + ["--ignore-findings"] * self.ignore_findings
        return ["device", *words, *["--sdk", self.sdk] * (self.sdk != "pinned")]


def device(
    suites: AnyPath | Sequence[AnyPath] = (),
    *,
    results: AnyPath | None = None,
    junit: AnyPath | None = None,
    **options: Any,
) -> Outcome:
    """Do what `trnlab device` does in the current folder. It takes keywords and raises as `trnlab.simulate` does."""
    with Outputs(results, junit) as outputs, tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
        request = DeviceRequest.of({"suites": suites, **options} if suites else options)
        attempt = resuming.Attempt.load(request.resume, request.tracking_uri) if request.resume else None
        request = attempt.restore(request) if attempt else request
        request.check()
        checked, backend, toolchain = prepare_backend(SweepOptions.of(request), request)
        own = {"device": request.model_dump(include=_MEASURING), **resuming.record(checked)}
        job = Job(backend, request.command, toolchain, own)
        return run_sweep(checked, attempt.continued(job, checked, Path(folder)) if attempt else job, outputs)


def prepare_backend(checked: SweepOptions, request: DeviceRequest) -> tuple[SweepOptions, Backend, dict[str, str]]:
    """The options as this machine needs them, its backend, and the toolchain's versions."""
    backend, toolchain = _make_backend(checked, request)
    if request.torch_device in ("cpu", "cuda"):  # it has no LNC, and cases must not slow each other
        checked = dataclasses.replace(checked, lncs=checked.lncs[:1], jobs=checked.jobs or 1)
    if "nki" in toolchain:  # the simulator checks each launch first, as this toolchain would
        checked = dataclasses.replace(checked, nki=_installed_release(toolchain["nki"], checked, request))
    return checked, backend, toolchain


def _installed_release(version: str, options: SweepOptions, request: DeviceRequest) -> Choice:
    """A device compiles with the NKI that is installed. Only a trial of the latest SDK may depart from the setting."""
    installed = release_of(version)
    wanted, source = (options.nki.release, "--nki") if options.nki.is_binding else (None, "")
    if wanted is None and options.settings.nki and request.sdk == "pinned":
        wanted, source = options.nki.release, "`nki` in [tool.trnlab]"
    if wanted not in (None, installed):
        other = ", or try the newest SDK with --sdk latest" if wanted and wanted > installed else ""
        raise UsageError(
            f"{source} asks for NKI {wanted}, but the SDK here has nki {version}, which would compile the kernels: "
            f"make it {installed}{other}"
        )
    return options.nki if wanted else Choice(installed if installed in RELEASES else None)


def _make_backend(options: SweepOptions, request: DeviceRequest) -> tuple[Backend, dict[str, str]]:
    """The backend and its toolchain's versions, once this machine has proved fit for it."""
    if request.torch_device in ("cpu", "cuda"):
        machine = framework.describe_machine(request.torch_device)
        return framework.Torch(request.torch_device, machine, Toolkit(), options.timeout), {}
    work = "torch" if request.torch_device else "compile" if request.compile_only else "run"
    toolkit = survey(work, options.target, request.sdk, request.install_sdk)
    toolkit.require_fit()
    for caution in toolkit.cautions:
        SweepConsole(live=False).note(caution)
    if request.torch_device and toolkit.host:
        return framework.Torch(request.torch_device, toolkit.host.machine, toolkit, options.timeout), toolkit.versions
    backend = Neuron(toolkit, options.timeout, request.compile_only, request.ignore_findings, options.costs.table)
    return backend, toolkit.versions
