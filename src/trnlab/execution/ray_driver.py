"""Ray's driver. It has a process of its own, since Ray ends a driver without a word when its node dies."""

from __future__ import annotations

import logging
import os
from typing import Any, NamedTuple

from trnlab.backends.base import Backend
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.execution.shipment import Returned, Shipped, run_shipped

RETRIES = 3
"""How often Ray starts a task again after its node was lost."""
_DEFAULTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


class Order(NamedTuple):
    number: int
    backend: Backend
    shipped: Shipped
    resources: dict[str, float]


_ray: Any = None
_remote: Any = None
_numbers: dict[Any, int] = {}
"""Of the orders that are under way, by Ray's reference."""


def join(address: str, working_folder: str) -> None:
    global _ray, _remote
    os.environ.update(_DEFAULTS | dict(os.environ))
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # under `uv run`, Ray would look for a project in the shipment
    import ray

    try:
        ray.init(address, runtime_env={"working_dir": working_folder}, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # Ray lets through those of gRPC, and has its own for a token
        raise UnfitEnvironmentError(f"cannot join the Ray cluster at {address}: {error}") from None
    _ray, _remote = ray, ray.remote(num_cpus=1, max_retries=RETRIES)(run_shipped)


def capacity() -> dict[str, float]:
    return _ray.cluster_resources()


def exchange(orders: list[Order]) -> dict[int, Returned | str]:
    """Start these, and return what has finished since the last call. A text says why a case was given up."""
    for order in orders:
        _numbers[_remote.options(resources=order.resources).remote(order.backend, order.shipped)] = order.number
    ready = _ray.wait(list(_numbers), num_returns=len(_numbers), timeout=0)[0] if _numbers else ()
    return {_numbers.pop(reference): _fetch(reference) for reference in ready}


def leave() -> None:
    """Ray ends this job's processes, and each worker's guard does the rest."""
    _ray.shutdown()


def _fetch(reference: Any) -> Returned | str:
    errors = _ray.exceptions
    try:
        return _ray.get(reference)
    except errors.RayTaskError as error:  # the user's faults come back as results, so this is the node's
        raise UnfitEnvironmentError(f"{type(error.cause).__name__}: {error.cause}") from None
    except errors.LocalRayletDiedError:
        raise UnfitEnvironmentError("this machine's own Ray node is lost") from None
    except errors.RuntimeEnvSetupError as error:
        raise UnfitEnvironmentError(str(error)) from None
    except errors.RayError as error:
        return f"Ray lost this case {RETRIES + 1} times: {error}"
