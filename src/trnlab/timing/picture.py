"""The estimated timeline as a picture. Every case gets one, and matplotlib would take longer than most cases."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from trnlab.timing.results import Estimate
from trnlab.timing.tracks import LAUNCH, occupancy
from trnlab.trace.collectives import COLLECTIVE

_COLUMNS = 1000
_LEFT, _RIGHT, _TOP, _BOTTOM, _ROW, _BAR = 150, 50, 40, 55, 28, 22
"""The margins, and the heights of a row and of its bar, in pixels."""
_COLOURS = {
    LAUNCH: "#8c8c8c",
    "tensor": "#0072b2",
    "vector": "#009e73",
    "scalar": "#e69f00",
    "gpsimd": "#cc79a7",
    COLLECTIVE: "#56b4e9",
}
_DMA_COLOUR = "#d55e00"
_FONT, _TITLE_FONT = ImageFont.load_default(13), ImageFont.load_default(16)


def write_png(estimates: Sequence[Estimate], path: str | PathLike[str]) -> None:
    """Draw the launches end to end. The stronger the colour, the busier the engine at that time."""
    total = sum(estimate.latency_us for estimate in estimates)
    tracks = occupancy(estimates, total, _COLUMNS)
    right, bottom = _LEFT + _COLUMNS, _TOP + _ROW * len(tracks)
    image = Image.new("RGB", (right + _RIGHT, bottom + _BOTTOM), "white")
    draw = ImageDraw.Draw(image)
    for row, ((core, engine), busy) in enumerate(tracks.items()):
        middle = _TOP + _ROW * row + _ROW // 2
        strength = Image.fromarray(np.tile(np.rint(255 * busy).astype(np.uint8), (_BAR, 1)))
        draw.bitmap((_LEFT, middle - _BAR // 2), strength, _COLOURS.get(engine, _DMA_COLOUR))
        name = "launch overhead" if engine == LAUNCH else f"core {core} {engine}"
        draw.text((_LEFT - 8, middle), name, "black", _FONT, "rm")
        draw.text((right + 6, middle), f"{busy.mean():.0%}", "black", _FONT, "lm")
    draw.rectangle((_LEFT - 1, _TOP, right, bottom), outline="black")
    for time in _ticks(total):
        x = _LEFT + round(_COLUMNS * time / total)
        draw.line((x, bottom, x, bottom + 4), "black")
        draw.text((x, bottom + 8), f"{time:,}", "black", _FONT, "mt")
    draw.text((_LEFT + _COLUMNS // 2, bottom + 28), "estimated time (microseconds)", "black", _FONT, "mt")
    launches = f"{len(estimates)} launch{'' if len(estimates) == 1 else 'es'}"
    title = f"Estimated, not measured: {total:,.1f} microseconds in {launches}"  # the font has no micro sign
    draw.text((_LEFT, _TOP - 10), title, "black", _TITLE_FONT, "ls")
    image.save(path, "png", compress_level=3)


def _ticks(total_us: float) -> range:
    """At most eleven round times."""
    decade = 10 ** math.floor(math.log10(max(1, total_us / 10)))
    step = next(decade * factor for factor in (1, 2, 5, 10) if 10 * decade * factor >= total_us)
    return range(0, math.ceil(total_us), step)
