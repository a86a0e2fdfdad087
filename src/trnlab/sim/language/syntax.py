"""The instructions behind Python's operators and item assignment on tensors, and behind a register as a condition."""

from __future__ import annotations

from typing import Any

from trnlab.sim.isa.copy import tensor_copy
from trnlab.sim.isa.dma import dma_copy
from trnlab.sim.language.creation import fill, is_on_chip
from trnlab.sim.language.operators import add, divide, multiply, subtract
from trnlab.sim.language.while_statement import is_true
from trnlab.sim.tensor.syntax import LOWERINGS
from trnlab.sim.tensor.view import Tensor


def register() -> None:
    LOWERINGS.update(add=add, subtract=subtract, multiply=multiply, divide=divide, assign=_assign, is_true=is_true)


def _assign(dst: Tensor, value: Any) -> None:
    if isinstance(value, int | float):
        fill(dst, value)
    elif is_on_chip(dst.buffer) and is_on_chip(getattr(value, "buffer", dst.buffer)):
        tensor_copy(dst, value)
    else:
        dma_copy(dst, value)
