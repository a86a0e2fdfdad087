"""`trnlab device`."""

from __future__ import annotations

import click

import trnlab
from trnlab.cli.options import SweepCommand, call_sweep, example, sweep_options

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


@click.command(
    cls=SweepCommand,
    epilog=example(
        "trnlab device --lnc 1 --install-sdk",
        "trnlab device --compile-only",
        "trnlab device --backend torch --torch-device cpu",
    ),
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
def device(**given: object) -> None:
    """Check accuracy and measure latency on the accelerator, tracked and gated.

    Each case is simulated, compiled, run, timed and traced. Nothing ever falls back to the CPU.
    """
    call_sweep(trnlab.device, given)
