"""Where the device and the simulator disagree on one launch."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trnlab.cases.arrays import portable


class Difference(NamedTuple):
    largest: float
    """Infinite where only one side has a NaN."""
    text: str


def compare(device: Mapping[str, np.ndarray], simulator: Mapping[str, np.ndarray], file: Path) -> list[Difference]:
    """One entry for each tensor that differs. Both versions of those tensors are saved in `file`."""
    differences = []
    kept: dict[str, np.ndarray] = {}
    for name in filter(device.__contains__, simulator):
        if difference := _difference(name, device[name].astype(np.float64), simulator[name].astype(np.float64)):
            differences.append(difference)
            kept |= {f"{name} device": portable(device[name]), f"{name} simulator": portable(simulator[name])}
    if kept:
        np.savez_compressed(file, allow_pickle=False, **kept)
    return differences


def _difference(name: str, device: np.ndarray, simulator: np.ndarray) -> Difference | None:
    differs = (device != simulator) & ~(np.isnan(device) & np.isnan(simulator))
    if not differs.any():
        return None
    with np.errstate(invalid="ignore"):
        gaps = np.where(differs, np.nan_to_num(abs(device - simulator), nan=np.inf, posinf=np.inf), 0)
    at = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return Difference(
        float(gaps[at]),
        f"{name}: {differs.sum()} of {differs.size} elements differ, most at {list(at)}: "
        f"device {device[at]:.9g}, simulator {simulator[at]:.9g}",
    )
