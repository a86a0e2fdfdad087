"""`trnlab simulate`."""

from __future__ import annotations

import click

from trnlab.cases.errors import UsageError
from trnlab.cli.options import SweepOptions, example, sweep_options


@click.command(epilog=example("trnlab simulate --suite my_suite.py --lnc 2 -k bfloat16"))
@sweep_options
@click.option("--estimate-only", is_flag=True, help="Skip the arithmetic: quick estimates, and no check of outputs.")
@click.option(
    "--simulator",
    type=click.Choice(["trnlab", "vendor"]),
    default="trnlab",
    help="vendor runs the cases on AWS's nki.simulate, if that is installed.",
)
def simulate(options: SweepOptions, estimate_only: bool, simulator: str) -> None:
    """Check numerics, faults and estimated latency on the CPU, track them, and gate them against the baseline."""
    from trnlab import timing
    from trnlab.backends.base import Backend
    from trnlab.backends.simulator import Simulator
    from trnlab.backends.vendor_simulator import VendorSimulator
    from trnlab.cli.pipeline import run_sweep

    backend: Backend
    if simulator == "vendor":
        if estimate_only:
            raise UsageError("AWS's simulator gives no estimate, so --estimate-only needs --simulator trnlab")
        vendor = VendorSimulator.installed()
        backend, flags, toolchain = vendor, ["--simulator", "vendor"], {"nki": vendor.version}
    else:
        backend = Simulator(arithmetic=not estimate_only)
        flags = ["--estimate-only"] if estimate_only else []
        toolchain = {"timing-model": timing.model_version(options.target)}
    extra = {"simulator": simulator, "estimate_only": estimate_only}
    raise SystemExit(
        run_sweep(options, backend, command=["simulate", *flags], toolchain=toolchain, extra_options=extra)
    )
