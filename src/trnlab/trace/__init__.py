"""The record of a launch, from which its checks and its estimate are read. It imports nothing else of the lab."""

from trnlab.trace.findings import Finding, KernelError
from trnlab.trace.launch import Trace
from trnlab.trace.sites import Site
from trnlab.trace.targets import TARGETS

__all__ = ["TARGETS", "Finding", "KernelError", "Site", "Trace"]
