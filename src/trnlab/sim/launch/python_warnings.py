"""A plain call's warning findings, as Python warnings on the kernel's line."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from trnlab.trace.findings import Finding, KernelWarning

_registries: defaultdict[tuple[str, int, str], dict[Any, Any]] = defaultdict(dict)


def show(findings: Iterable[Finding]) -> None:
    """Python's default filter shows each text once, but a message's numbers vary. Here it is each line and rule."""
    for finding in findings:
        warning, registry = KernelWarning.of(finding), _registries[finding.file, finding.line, finding.rule]
        key = str(warning), KernelWarning, finding.line
        if registry.keys() - {"version"}:  # Python empties the registry itself when the filters have changed
            registry[key] = True
        warnings.warn_explicit(warning, KernelWarning, finding.file, finding.line, registry=registry)
