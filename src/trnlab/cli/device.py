"""`trnlab device`."""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import SweepOptions, example, sweep_options

if TYPE_CHECKING:
    from trnlab.backends.base import Backend

compile_only_option = click.option(
    "--compile-only", is_flag=True, help="Stop after the compiler. This needs the SDK, but no device."
)
install_sdk_option = click.option(
    "--install-sdk", is_flag=True, help="Build the SDK's environments first, if they are not there."
)
sdk_option = click.option(
    "--sdk",
    type=click.Choice(["pinned", "latest"]),
    default="pinned",
    help="Which release of the SDK to use. Default: pinned.",
)


@dataclasses.dataclass(frozen=True)
class DeviceOptions:
    """The options that `device` has and `simulate` has not, and that decide what a sweep measures."""

    backend: str
    torch_device: str | None
    compile_only: bool
    ignore_findings: bool
    sdk: str

    def check(self) -> None:
        if self.backend == "neuron" and self.torch_device:
            raise UsageError("--torch-device belongs with --backend torch")
        if self.backend == "torch" and not self.torch_device:
            raise UsageError("--backend torch needs --torch-device cpu, cuda or neuron")
        if self.backend == "torch" and (self.compile_only or self.ignore_findings):
            raise UsageError("--backend torch runs no kernel, so --compile-only and --ignore-findings do not apply")

    @property
    def words(self) -> list[str]:
        words = ["--backend", "torch", "--torch-device", self.torch_device] if self.torch_device else []
        words += ["--compile-only"] * self.compile_only + ["--ignore-findings"] * self.ignore_findings
        return words + ["--sdk", self.sdk] * (self.sdk != "pinned")


@click.command(
    epilog=example(
        "trnlab device --lnc 1 --install-sdk",
        "trnlab device --compile-only",
        "trnlab device --backend torch --torch-device cpu",
    )
)
@sweep_options
@click.option(
    "--backend",
    type=click.Choice(["neuron", "torch"]),
    default="neuron",
    help="neuron (the default) runs the kernels; torch times their torch formulas instead.",
)
@click.option("--torch-device", type=click.Choice(["cpu", "cuda", "neuron"]), help="Where --backend torch runs.")
@compile_only_option
@click.option("--ignore-findings", is_flag=True, help="Run a kernel even if the simulator finds an error in it.")
@click.option("--resume", metavar="RUN", help="Finish this interrupted sweep, with the options that it had.")
@install_sdk_option
@sdk_option
def device(options: SweepOptions, resume: str | None, install_sdk: bool, **own: object) -> None:
    """Check accuracy and measure latency on the accelerator, tracked and gated.

    Each case is simulated, compiled, run, timed and traced. Nothing ever falls back to the CPU.
    """
    from trnlab.cli import resuming

    chosen = DeviceOptions(**own)  # type: ignore[arg-type]
    attempt = resuming.Attempt.load(resume, options) if resume else None
    if attempt:
        options, chosen = attempt.restore(options, chosen)
    chosen.check()
    backend, toolchain = _make_backend(options, chosen, install_sdk)
    if chosen.backend == "torch":
        options = _for_torch(options, chosen)

    from trnlab.cli.pipeline import run_sweep

    with tempfile.TemporaryDirectory() as folder:
        status = run_sweep(
            options,
            backend,
            command=["device", *chosen.words],
            earlier=attempt.results(backend, options, toolchain, Path(folder)) if attempt else (),
            toolchain=toolchain,
            extra_options=resuming.record(options, chosen),
        )
    raise SystemExit(status)


def _make_backend(options: SweepOptions, chosen: DeviceOptions, install_sdk: bool) -> tuple[Backend, dict[str, str]]:
    """The backend and its toolchain's versions, once this machine has proved fit for it."""
    from trnlab.backends import framework
    from trnlab.backends.neuron.backend import Neuron
    from trnlab.backends.neuron.readiness import Toolkit, survey

    if chosen.torch_device in ("cpu", "cuda"):
        machine = framework.describe_machine(chosen.torch_device)
        return framework.Torch(chosen.torch_device, machine, Toolkit(), options.timeout), {}
    job = "torch" if chosen.torch_device else "compile" if chosen.compile_only else "run"
    toolkit = survey(job, options.target, chosen.sdk, install_sdk)
    toolkit.require_fit()
    if chosen.torch_device and toolkit.host:
        return framework.Torch(chosen.torch_device, toolkit.host.machine, toolkit, options.timeout), toolkit.versions
    return Neuron(toolkit, options.timeout, chosen.compile_only, chosen.ignore_findings), toolkit.versions


def _for_torch(options: SweepOptions, chosen: DeviceOptions) -> SweepOptions:
    """A CPU or GPU has no LNC, so each case runs once; and alone, so that cases do not slow each other."""
    if chosen.torch_device == "neuron":
        return options
    return dataclasses.replace(options, lncs=options.lncs[:1], jobs=options.jobs or 1)
