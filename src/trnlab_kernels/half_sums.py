"""Sums with float16's precision and no upper limit, each rounded once, on engines that add in float32."""

from __future__ import annotations

from typing import Any

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import EXPONENT_BITS, apply, apply_and_combine, combine, keep_bits, sbuf

TWELVE_BITS = -(1 << 12)  # as a mask on a float32: its sign, its exponent and 12 significant bits
LEAST_NORMAL = 2.0**-14  # of float16
TINY = 2.0**-60  # less than any sum that is not 0
NUDGE = 1.5 * 2.0**-38  # moves a float32 from 2**-14 on, and is less than a step of 12 bits just below the least tie


def split(terms_sb: Any) -> list[Any]:
    """The terms, their first 12 significant bits, and the rest."""
    high_sb = keep_bits(terms_sb, TWELVE_BITS)
    return [terms_sb, high_sb, combine(terms_sb, nl.subtract, high_sb)]


def add_once(total_sb: Any, term: list[Any]) -> None:
    """total += term. A term is a product of two float16 values, as `split` gives it.

    Rounding the float32 sum would round twice. So the sum is cut to 12 bits, a grid that holds every float16 value
    and every tie, and then moved part of a grid step towards the exact sum: it now rounds as the exact sum does.
    """
    term_sb, high_sb, low_sb = term
    sum_sb = combine(total_sb, nl.add, term_sb)
    cut_sb = keep_bits(sum_sb, TWELVE_BITS)
    # Where the cut is a tie, this has the sign of the exact sum less the cut: its steps are exact if they cancel.
    rest_sb = combine(combine(combine(high_sb, nl.subtract, cut_sb), nl.add, total_sb), nl.add, low_sb)
    side_sb = apply(rest_sb, nl.minimum, TINY, nl.maximum, -TINY)

    # Scaled down to float16's lowest binade, the sum cannot overflow in the cast that rounds it.
    scale_sb = apply(keep_bits(sum_sb, EXPONENT_BITS), nl.multiply, 1 / LEAST_NORMAL, nl.maximum, 1.0)
    twice_inverse_sb, rounded_sb = sbuf(sum_sb.shape), sbuf(sum_sb.shape, nl.float16)
    nisa.tensor_scalar(twice_inverse_sb.view(nl.int32), scale_sb.view(nl.int32), nl.bitwise_xor, EXPONENT_BITS)
    scaled_sb = apply_and_combine(cut_sb, nl.multiply, 0.5, nl.multiply, twice_inverse_sb)
    nisa.scalar_tensor_tensor(rounded_sb, side_sb, nl.multiply, NUDGE / TINY, nl.add, scaled_sb)
    nisa.tensor_tensor(total_sb, rounded_sb, scale_sb, op=nl.multiply)
