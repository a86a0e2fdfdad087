"""The estimated timeline as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike

import numpy as np

from trnlab.sim.timing.estimate import Estimate
from trnlab.sim.timing.tracks import LAUNCH, Bar, lay_out

_COLUMNS = 1000
_MAX_BARS = 40_000
_COLOURS = {LAUNCH: "#8c8c8c", "tensor": "#0072b2", "vector": "#009e73", "scalar": "#e69f00", "gpsimd": "#cc79a7"}
_DMA_COLOUR = "#d55e00"


def write_png(estimates: Sequence[Estimate], path: str | PathLike[str]) -> None:
    """Draw the launches end to end. The stronger the colour, the busier the engine at that time."""
    from matplotlib.colors import to_rgb  # slow to import
    from matplotlib.figure import Figure

    tracks = lay_out(estimates, _MAX_BARS)
    total = sum(estimate.latency_us for estimate in estimates)
    height = 1.0 + 0.28 * len(tracks)
    figure = Figure(figsize=(12, height), dpi=100)
    axes = figure.add_axes((0.125, 0.55 / height, 1 / 1.2, 1 - 0.95 / height))
    image = np.zeros((len(tracks), _COLUMNS, 4))
    for row, (track, bars) in enumerate(tracks.items()):
        image[row, :, :3] = to_rgb(_COLOURS.get(track.engine, _DMA_COLOUR))
        image[row, :, 3] = _occupancy(bars, total)
        share = f"{image[row, :, 3].mean():.0%}"
        axes.text(1.004, row, share, va="center", fontsize=8, transform=axes.get_yaxis_transform())
    if tracks:
        axes.imshow(image, aspect="auto", interpolation="nearest", extent=(0, total, len(tracks) - 0.5, -0.5))
        axes.hlines(np.arange(len(tracks) - 1) + 0.5, 0, total, colors="white", linewidth=4)
    names = ["launch overhead" if engine == LAUNCH else f"core {core} {engine}" for core, engine in tracks]
    axes.set_yticks(range(len(tracks)), names, fontsize=9)
    axes.set_xlabel("estimated time (µs)")
    launches = f"{len(estimates)} launch{'' if len(estimates) == 1 else 'es'}"
    axes.set_title(f"Estimated, not measured: {total:,.1f} µs in {launches}", loc="left", fontsize=11, y=1)
    figure.savefig(path, format="png")


def _occupancy(bars: list[Bar], total_us: float) -> np.ndarray:
    """The share of each column's time that the bars fill."""
    starts, ends, busy = np.array([bar[:3] for bar in bars]).T
    times = np.maximum.accumulate(np.column_stack([starts, ends]).ravel())
    done = np.cumsum(np.column_stack([np.zeros_like(busy), busy]).ravel())
    edges = np.linspace(0, total_us, _COLUMNS + 1)
    return np.clip(np.diff(np.interp(edges, times, done)) * _COLUMNS / total_us, 0, 1)
