"""The Python that NKI's compiler accepts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from trnlab.sim.findings import Finding


def check_source(function: Callable[..., Any]) -> list[Finding]:
    return []
