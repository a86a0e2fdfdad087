"""NKI kernels for AWS Trainium."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trnlab_kernels.patching import patch_model

__all__ = ["patch_model"]


def __getattr__(name: str) -> Any:
    """`patch_model` needs torch, which the kernels themselves do not, so it is imported on first use."""
    if name == "patch_model":
        from trnlab_kernels.patching import patch_model

        return patch_model
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
