"""The record of a launch, from which its checks and its estimate are read. It imports nothing else of the lab."""

from trnlab.trace.findings import Finding, Findings, KernelError, KernelWarning
from trnlab.trace.launch import NewerTraceError, Trace, TraceError, digest, from_bytes, load
from trnlab.trace.rules import KINDS, RULES, Rule
from trnlab.trace.sites import Frame, Site
from trnlab.trace.targets import TARGETS

__all__ = [
    "KINDS",
    "RULES",
    "TARGETS",
    "Finding",
    "Findings",
    "Frame",
    "KernelError",
    "KernelWarning",
    "NewerTraceError",
    "Rule",
    "Site",
    "Trace",
    "TraceError",
    "digest",
    "from_bytes",
    "load",
]
