"""Which `atol` and `rtol` each output is held to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trnlab.cases.arrays import as_numpy, flatten, is_float
from trnlab.sim.launch.by_rank import ByRank


class Tolerance(NamedTuple):
    """Each is one number, or an array of its output's shape."""

    atol: np.ndarray
    rtol: np.ndarray
    withheld: bool
    """Whether the case has a tolerance that covers only the outputs beside this one."""

    def allowed(self, size: np.ndarray) -> np.ndarray:
        """The largest error of elements with this `magnitude`."""
        with np.errstate(invalid="ignore"):  # an infinite rtol adds nothing to an element of 0
            return np.asarray(self.atol + np.fmax(self.rtol * size, 0))

    def every(self, step: int) -> Tolerance:
        """For `output.flat[::step]`."""
        atol, rtol = (part.flat[::step] if part.ndim else part for part in (self.atol, self.rtol))
        return self._replace(atol=atol, rtol=rtol)


def magnitude(array: np.ndarray) -> np.ndarray:
    """Absolute values in float64, with 0 for those that are not finite."""
    return np.nan_to_num(np.abs(array.astype(np.float64)), nan=0.0, posinf=0.0)


def tolerances(output: Any, atol: Any, rtol: Any) -> dict[str, Tolerance]:
    """By the labels of `flatten(output)`."""
    atols, rtols = (flatten(_spread(name, given, output)).values() for name, given in (("atol", atol), ("rtol", rtol)))
    found = {}
    for (label, array), *pair in zip(flatten(output).items(), atols, rtols, strict=True):
        withheld = any(np.isnan(part).any() for part in pair)
        try:
            parts = [np.broadcast_to(part, array.shape) if part.ndim else np.where(part > 0, part, 0) for part in pair]
        except ValueError:
            shapes = " and ".join(str(part.shape) for part in pair)
            raise ValueError(f"atol and rtol have the shapes {shapes}, but {label} has {array.shape}") from None
        found[label] = Tolerance(parts[0], parts[1], withheld)
    return found


def _spread(name: str, given: Any, output: Any) -> Any:
    """A tolerance for each array of the output, in its order. NaN stands for one that does not cover that array."""
    if isinstance(output, ByRank) and not isinstance(given, ByRank):
        return tuple(_spread(name, given, each) for each in output)
    if isinstance(given, Mapping):
        if not isinstance(output, Mapping) or not given.keys() <= output.keys():
            raise ValueError(f"{name} has the keys {list(given)}, but {_describe(output)}")
        return {key: _spread(name, given.get(key, 0), item) for key, item in output.items()}
    if isinstance(given, tuple | list):
        items = output if isinstance(output, tuple | list) else [output]
        if len(given) != len(items) or isinstance(output, Mapping):
            raise ValueError(f"{name} has {len(given)} entries, but {_describe(output)}")
        return tuple(_spread(name, each, item) for each, item in zip(given, items, strict=True))
    value = as_numpy(given).astype(np.float64)
    ranks = [_rank(array.dtype) for array in flatten(output).values()]
    return tuple(value if rank == max(ranks) else np.array(np.nan if value.any() else 0.0) for rank in ranks)


def _rank(dtype: np.dtype[Any]) -> int:
    """One tolerance for mixed outputs is for the floats, or else for the integers. Indices and masks are exact."""
    return 2 if is_float(dtype) else int(dtype != np.bool_)


def _describe(output: Any) -> str:
    if isinstance(output, Mapping):
        return f"the output is a dict of {list(output)}"
    if isinstance(output, tuple | list):
        return f"there are {len(output)} outputs"
    return "there is one output; a tolerance for each element must be a NumPy array"
