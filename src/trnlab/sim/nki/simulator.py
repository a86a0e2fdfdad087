"""`nki.simulator`: AWS's lower interface to its simulator, which the tests of nki-library and vllm-neuron call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trnlab.sim.launch.kernel import as_kernel as _as_kernel


def simulate_kernel(
    kernel: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    lnc: int | None = None,
    *,
    _lnc: int | None = None,
) -> Any:
    """Call a jitted or plain function on the simulator. Earlier releases of nki-library spell `lnc` as `_lnc`."""
    if not isinstance(args, tuple | list):
        raise TypeError(f"args is a tuple of the kernel's arguments, not a {type(args).__name__}")
    jitted, cores = _as_kernel(kernel), _lnc if lnc is None else lnc
    return (jitted if cores is None else jitted[cores])(*args, **(kwargs or {}))


def __getattr__(name: str) -> Any:
    raise AttributeError(f"trnlab's simulator does not offer nki.simulator.{name}; it has only simulate_kernel")
