"""The record of a launch, from which its checks and its estimate are read. It imports nothing else of the lab."""

from trnlab.trace.findings import Finding, Findings, KernelError
from trnlab.trace.launch import NewerTraceError, Trace, TraceError, digest, from_bytes, load
from trnlab.trace.sites import Frame, Site
from trnlab.trace.targets import TARGETS

__all__ = [
    "TARGETS",
    "Finding",
    "Findings",
    "Frame",
    "KernelError",
    "NewerTraceError",
    "Site",
    "Trace",
    "TraceError",
    "digest",
    "from_bytes",
    "load",
]
