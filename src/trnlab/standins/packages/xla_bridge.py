"""`torch_xla.core.dynamo_bridge`, which torch's own backend "openxla" calls."""

from __future__ import annotations

from typing import Any

__all__ = ["extract_compiled_graph"]


def extract_compiled_graph(xla_model: Any, xla_args: Any) -> Any:
    """The graph runs as it was captured."""
    return xla_model
