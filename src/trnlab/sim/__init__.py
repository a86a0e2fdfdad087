"""NKI on a CPU: runs unmodified kernels, and reports what would go wrong on a device and how long it might take."""

from trnlab.sim.findings import Finding, KernelError
from trnlab.sim.host import to_numpy
from trnlab.sim.installation import install, vendor_version
from trnlab.sim.kernel import Kernel, Request, record, run, serve
from trnlab.sim.launch import Launch
from trnlab.sim.targets import TARGETS
from trnlab.sim.timing.estimate import Estimate

__all__ = [
    "TARGETS",
    "Estimate",
    "Finding",
    "Kernel",
    "KernelError",
    "Launch",
    "Request",
    "install",
    "record",
    "run",
    "serve",
    "to_numpy",
    "vendor_version",
]
