"""NKI on a CPU: runs unmodified kernels, and reports what would go wrong on a device and how long it might take."""

from trnlab.sim.installation import install, vendor_version
from trnlab.sim.isa.forms import LOWERING_REVISION
from trnlab.sim.launch.by_rank import MAX_RANKS, ByRank
from trnlab.sim.launch.execution import Launch
from trnlab.sim.launch.host import to_numpy
from trnlab.sim.launch.kernel import Kernel, Request, record, run, run_ranks, serve
from trnlab.sim.launch.placeholders import placeholder
from trnlab.sim.state.choice import choosing, chosen_release
from trnlab.sim.state.memory import unwritten_as
from trnlab.timing.results import Estimate
from trnlab.trace.findings import Finding, KernelError, KernelWarning
from trnlab.trace.targets import TARGETS

__all__ = [
    "LOWERING_REVISION",
    "MAX_RANKS",
    "TARGETS",
    "ByRank",
    "Estimate",
    "Finding",
    "Kernel",
    "KernelError",
    "KernelWarning",
    "Launch",
    "Request",
    "choosing",
    "chosen_release",
    "install",
    "placeholder",
    "record",
    "run",
    "run_ranks",
    "serve",
    "to_numpy",
    "unwritten_as",
    "vendor_version",
]
