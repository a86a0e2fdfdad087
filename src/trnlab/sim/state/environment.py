"""The environment variables that a launch obeys."""

from __future__ import annotations

import os

from trnlab.trace.differences import PARSER, TRACER, lacking
from trnlab.trace.releases import Release
from trnlab.trace.targets import target_name


def target_from_environment(default: str | None = None) -> str:
    return target_name(os.environ.get("NEURON_PLATFORM_TARGET_OVERRIDE") or default or "trn2")


def lnc_from_environment() -> int | None:
    text = os.environ.get("NEURON_LOGICAL_NC_CONFIG", "").strip()
    if text not in ("", "1", "2"):
        raise ValueError(f"NEURON_LOGICAL_NC_CONFIG is 1 or 2, not {text!r}")
    return int(text) if text else None


def rounding_from_environment() -> bool:
    """Whether narrow floats are rounded to their types. AWS's switch for that is on by default."""
    text = os.environ.get("NKI_PRECISE_FP", "").strip()
    if text not in ("", "0", "1"):
        raise ValueError(f"NKI_PRECISE_FP is 0 or 1, not {text!r}")
    return text != "0"


def shared_hbm_from_environment() -> bool:
    """Whether the two ranks of an HBM stack share their `shared_hbm` scratch at LNC 1."""
    return os.environ.get("NKI_LNC1_SHARED_HBM", "").strip() == "1"


def wants_parser(release: Release | None) -> bool:
    """Whether a release that traces Python by default is told to use the earlier front end, and still has it."""
    has_both = release is not None and lacking(release).isdisjoint((TRACER, PARSER))
    return has_both and os.environ.get("NKI_COMPILER_FRONTEND") == "custom"


def limit_from_environment(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{variable} must be a whole number, not {text!r}") from None
