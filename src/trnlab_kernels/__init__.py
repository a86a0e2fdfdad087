"""NKI kernels for AWS Trainium."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trnlab_kernels.patching import patch_model, unpatch_model

__all__ = ["patch_model", "unpatch_model"]


def __getattr__(name: str) -> Any:
    """Patching needs torch, which the kernels themselves do not, so it is imported on first use."""
    if name in __all__:
        return getattr(importlib.import_module("trnlab_kernels.patching"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
