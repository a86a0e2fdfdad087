"""The examples of a property sweep, which follow from its strategies and its seed alone.

Hypothesis's own generator mixes in the literals of whatever modules are loaded, so its examples would depend on what
a worker ran before. The choices therefore come from a generator of ours, through Hypothesis's interface for alternative
backends. Hypothesis still builds the values, and shrinks a failure.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider  # documented as public

from trnlab.cases.errors import Skip
from trnlab.cases.extras import skip_reason

Drawn = Mapping[str, Any]
Offer = Callable[[Drawn | Skip], bool]
"""Says whether an example fails. It gets a `Skip` in place of one that a strategy skipped."""

_EDGE_SHARE = 0.15
_PARTITIONS = 128
_UNIFORM_SPAN = 1024


class Enough(BaseException):
    """Ends an exploration; Hypothesis lets it through."""


def explore(strategies: Drawn, seed: int, most: int, workdir: Path, fails: Offer) -> None:
    """Offer up to `most` examples, the simplest first, and ever smaller ones once one has failed.

    Until then, the nth example is the same in every exploration, whatever became of those before it.
    """
    generators = (random.Random(f"{seed}:{turn}") for turn in itertools.count())
    AVAILABLE_PROVIDERS["trnlab"] = type("SeededChoices", (_Choices,), {"generators": generators})
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        backend="trnlab",
        max_examples=most,
        database=None,
        deadline=None,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        verbosity=hypothesis.Verbosity.quiet,
    )
    hypothesis.configuration.set_hypothesis_home_dir(workdir / "hypothesis")
    try:
        with contextlib.suppress(Enough, hypothesis.errors.NoSuchExample):
            hypothesis.find(_example(strategies), fails, settings=settings, random=random.Random(seed))
    finally:
        hypothesis.configuration.set_hypothesis_home_dir(None)
        del AVAILABLE_PROVIDERS["trnlab"]


@st.composite
def _example(draw: st.DrawFn, strategies: Drawn) -> Drawn | Skip:
    try:
        return {name: draw(strategy) for name, strategy in strategies.items()}
    except BaseException as error:
        if reason := skip_reason(error):
            return Skip(reason)
        raise


class _Choices(PrimitiveProvider):
    """Favours the bounds of a range, and the sizes at which a tile is just full."""

    generators: Iterator[random.Random]

    @contextlib.contextmanager
    def per_test_case_context_manager(self) -> Iterator[None]:
        self._rng = next(self.generators)
        yield

    def draw_boolean(self, p: float = 0.5) -> bool:
        return self._rng.random() < p

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **hints: Any) -> int:
        low = min(max_value or 0, 0) - 2**64 if min_value is None else min_value
        high = max(low, 0) + 2**64 if max_value is None else max_value
        start, stop = low, high
        if high - low > _UNIFORM_SPAN:  # each order of magnitude is as likely as the next
            origin = min(max(low, 0), high)
            radius = 2 ** self._rng.randint(4, (high - low).bit_length())
            start, stop = max(low, origin - radius), min(high, origin + radius)
        value = self._rng.randint(start, stop)
        if high - low >= _PARTITIONS:
            roll = self._rng.random()
            if roll < _EDGE_SHARE:
                value = self._rng.choice([bound for bound in (min_value, max_value) if bound is not None] or [0])
            elif roll < 2 * _EDGE_SHARE:
                value += -value % _PARTITIONS + self._rng.randint(-1, 1)
        return min(max(low, value), high)

    def draw_float(
        self,
        *,
        min_value: float = -math.inf,
        max_value: float = math.inf,
        allow_nan: bool = True,
        smallest_nonzero_magnitude: float,
    ) -> float:
        def permitted(value: float) -> bool:
            if math.isnan(value):
                return allow_nan
            low, this, high = ((each, math.copysign(1, each)) for each in (min_value, value, max_value))
            return low <= this <= high and not 0 < abs(value) < smallest_nonzero_magnitude

        edges = [min_value, max_value, 0.0, -0.0, smallest_nonzero_magnitude, -smallest_nonzero_magnitude, math.nan]
        scaled = self._rng.uniform(-1, 1) * 2.0 ** self._rng.randint(-24, 24)
        uniform = self._rng.uniform(min_value, max_value)
        ordinary = [scaled, min_value + abs(scaled), max_value - abs(scaled)]
        ordinary.insert(0 if self.draw_boolean() else 1, uniform)
        value = next((each for each in ordinary if math.isfinite(each) and permitted(each)), None)
        if value is None or self.draw_boolean(_EDGE_SHARE):
            return self._rng.choice([edge for edge in edges if permitted(edge)])
        return value

    def draw_string(self, intervals: Any, *, min_size: int = 0, max_size: int = 2**32) -> str:
        return "".join(map(chr, self._sequence(intervals, min_size, max_size)))

    def draw_bytes(self, min_size: int = 0, max_size: int = 2**32) -> bytes:
        return bytes(self._sequence(range(256), min_size, max_size))

    def _sequence(self, alphabet: Sequence[int], min_size: int, max_size: int) -> list[int]:
        size = self._rng.randint(min_size, min(max_size, 2 * min_size + 10)) if len(alphabet) else 0
        return [alphabet[self.draw_integer(0, len(alphabet) - 1)] for _ in range(size)]
