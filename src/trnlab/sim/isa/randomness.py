"""Random numbers. They are repeatable, and follow seeds and saved states, but are not the device's sequence."""

from __future__ import annotations

from typing import Any

import numpy as np

from trnlab.sim.isa import rules
from trnlab.sim.isa.base import instruction, issue
from trnlab.sim.isa.rules import SBUF, require
from trnlab.sim.isa.values import Values, choose, load, load_as, load_bits, store, store_bits, taint_of
from trnlab.sim.state.context import current
from trnlab.sim.tensor.view import Tensor
from trnlab.trace import dtypes
from trnlab.trace.enums import ON_CHIP, Engine
from trnlab.trace.targets import PARTITIONS

_STATE_WORDS = {Engine.gpsimd: 6, Engine.vector: 24}


def _state(engine: Engine) -> np.ndarray:
    """An engine's generator state: a row of words for each partition."""
    core = current()
    if engine not in core.random_states:
        core.random_states[engine] = _fresh_state(engine, np.random.default_rng([core.index, engine.value]))
    return np.asarray(core.random_states[engine])


def _fresh_state(engine: Engine, generator: np.random.Generator) -> np.ndarray:
    return generator.integers(0, 1 << 32, (PARTITIONS, _STATE_WORDS[engine]), np.uint32)


def _draw(engine: Engine, tile: Tensor) -> np.ndarray:
    """32 random bits for each element; the partitions that were used move on to a new state."""
    state, rows = _state(engine), tile.shape[0]
    generator = np.random.default_rng(state[:rows].ravel())
    state[:rows] = _fresh_state(engine, generator)[:rows]
    return generator.integers(0, 1 << 32, (rows, tile.free_size), np.uint32)


def _uniform(tile: Tensor) -> np.ndarray:
    return (_draw(Engine.vector, tile) >> 8).astype(np.float32) / np.float32(1 << 24)


def _engine(engine: Any, default: Engine, other_since: int) -> Engine:
    chosen = rules.engine_among(engine, Engine.vector, Engine.gpsimd)
    if chosen in (Engine.unknown, default):
        return default
    rules.require_generation(other_since, f"{current().op} on the {chosen.name} engine")
    return chosen


@instruction()
def rng(dst: Tensor, engine: Engine = Engine.vector) -> None:
    """Fill an integer tile with random bits."""
    rules.require_space(ON_CHIP, dst=dst)
    rules.require_dtype(dtypes.INTEGERS, dst=dst)
    engine = _engine(engine, Engine.vector, 3)
    if issue(engine, {"dst": dst}):
        store_bits(dst, _draw(engine, dst).astype(dst.dtype.bits).view(dst.dtype.storage), None)


@instruction(since=4)
def rand2(dst: Tensor, min: Any, max: Any) -> None:
    """Fill a tile with numbers that are uniform between two bounds."""
    rules.require_space(ON_CHIP, dst=dst)
    rules.require_per_partition(dst.shape[0], min=min, max=max)
    if not isinstance(min, Tensor) and not isinstance(max, Tensor):
        require(min < max, "random-range", f"min is {min} and max is {max}", "put min below max")
    if issue(Engine.vector, {"dst": dst}, {"min": min, "max": max}):
        low, high = load(min), load(max)
        store(dst, low.data + (high.data - low.data) * _uniform(dst), taint_of(low, high))


@instruction()
def dropout(dst: Tensor, data: Tensor, prob: Any) -> None:
    """Zero each element with probability `prob`. The rest are not rescaled."""
    rules.require_tiles(dst=dst, data=data)
    rules.require_same_dtype(dst=dst, data=data)
    rules.require_per_partition(dst.shape[0], [dtypes.float32] if data.dtype.is_integer else dtypes.FLOATS, prob=prob)
    if issue(Engine.vector, {"dst": dst}, {"data": data, "prob": prob}):
        chance = load(prob)
        keep = Values(_uniform(dst) >= chance.data, chance.taint)
        store_bits(dst, *choose(keep, load_as(data, dst.dtype), Values(np.zeros((), dst.dtype.storage))))


@instruction()
def set_rng_seed(src_seeds: Tensor) -> None:
    """Seed the Vector Engine's generator from one 32-bit value."""
    rules.require_space(ON_CHIP, src_seeds=src_seeds)
    rules.require_extent(1, 1, src_seeds=src_seeds)
    rules.require_dtype((dtypes.int32, dtypes.uint32, dtypes.float32), src_seeds=src_seeds)
    if issue(Engine.vector, {}, {"src_seeds": src_seeds}):
        seed = load_bits(src_seeds).data.view(src_seeds.dtype.bits).item()
        _state(Engine.vector)[:] = _fresh_state(Engine.vector, np.random.default_rng(seed))


@instruction(since=3)
def rand_set_state(src_seeds: Tensor, engine: Engine = Engine.gpsimd) -> None:
    """Load an engine's generator state."""
    rules.require_space(SBUF, src_seeds=src_seeds)
    engine = _check_state(src_seeds, engine)
    if issue(engine, {}, {"src_seeds": src_seeds}):
        _state(engine)[: src_seeds.shape[0]] = load_bits(src_seeds).data


@instruction(since=3)
def rand_get_state(dst: Tensor, engine: Engine = Engine.gpsimd) -> None:
    """Save an engine's generator state."""
    rules.require_space(ON_CHIP, dst=dst)
    engine = _check_state(dst, engine)
    if issue(engine, {"dst": dst}):
        store_bits(dst, _state(engine)[: dst.shape[0]], None)


def _check_state(state: Tensor, engine: Any) -> Engine:
    chosen = _engine(engine, Engine.gpsimd, 4)
    rules.require_dtype([dtypes.uint32], state=state)
    rules.require_extent(state.shape[0], _STATE_WORDS[chosen], state=state)
    return chosen
