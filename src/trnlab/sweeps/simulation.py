"""`trnlab.simulate`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from trnlab.backends.base import Backend
from trnlab.backends.launches import estimate_version
from trnlab.backends.simulator import Simulator
from trnlab.backends.vendor_simulator import VendorSimulator
from trnlab.cases.errors import UsageError
from trnlab.sweeps.job import Job
from trnlab.sweeps.options import Request, SweepOptions
from trnlab.sweeps.outputs import AnyPath, Outcome, Outputs
from trnlab.sweeps.repricing import MODEL
from trnlab.sweeps.untracked import run_untracked


class SimulateRequest(Request):
    estimate_only: bool = False
    simulator: Literal["trnlab", "vendor"] = "trnlab"
    no_track: bool = False
    watch: bool = False

    @property
    def is_tracked(self) -> bool:
        return not (self.no_track or self.watch)

    def check(self) -> None:
        if not self.is_tracked and (self.baseline or self.trim_store):
            flag, other = "--baseline" if self.baseline else "--trim-store", "--watch" if self.watch else "--no-track"
            raise UsageError(f"{flag} needs the store, so it cannot be combined with {other}")
        if self.watch and (self.debug or self.ray):
            flag = "--debug" if self.debug else "--ray"
            raise UsageError(f"--watch runs cases on new local workers each time, so it cannot be combined with {flag}")


def simulate(
    suites: AnyPath | Sequence[AnyPath] = (),
    *,
    results: AnyPath | None = None,
    junit: AnyPath | None = None,
    **options: Any,
) -> Outcome:
    """Do what `trnlab simulate` does in the current folder. Its options are keywords, such as `lnc=[1], k="rows=4"`.

    What stops the sweep before its end is raised, as `trnlab.UsageError` or `trnlab.UnfitEnvironmentError`.
    """
    with Outputs(results, junit) as outputs:
        request = SimulateRequest.of({"suites": suites, **options})
        request.check()
        if request.watch:
            from trnlab.sweeps.watch import watch

            watch(partial(_prepare, request), partial(Outputs, results, junit))
        if request.no_track:
            return run_untracked(*_prepare(request), outputs)
        from trnlab.sweeps.pipeline import run_sweep  # only now, since the code for stores is slow to import

        return run_sweep(*_prepare(request), outputs)


def _prepare(request: SimulateRequest) -> tuple[SweepOptions, Job]:
    checked = SweepOptions.of(request)
    backend: Backend
    if request.simulator == "vendor":
        if request.nki:
            raise UsageError("AWS's simulator has the release that is installed, so --nki needs --simulator trnlab")
        if request.estimate_only or request.costs:
            flag = "--costs" if request.costs else "--estimate-only"
            raise UsageError(f"AWS's simulator gives no estimate, so {flag} needs --simulator trnlab")
        backend = vendor = VendorSimulator.installed()
        flags, toolchain = ["--simulator", "vendor"], {"nki": vendor.version}
    else:
        backend = Simulator(
            arithmetic=not request.estimate_only, timeline=request.is_tracked, costs=checked.costs.table
        )
        flags = ["--estimate-only"] * request.estimate_only
        toolchain = {MODEL: estimate_version(checked.target, checked.costs.table)}
    own = {"simulator": request.simulator, "estimate_only": request.estimate_only}
    return checked, Job(backend, ["simulate", *flags, *["--no-track"] * (not request.is_tracked)], toolchain, own)
