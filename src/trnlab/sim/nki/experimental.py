"""`nki.experimental`: a second way to the device loops."""

from typing import Any

from trnlab.sim.nki import language as _language


def __getattr__(name: str) -> Any:
    if name not in ("fori_loop", "while_loop"):
        raise AttributeError(f"module 'nki.experimental' has no attribute '{name}'")
    return getattr(_language, name)
