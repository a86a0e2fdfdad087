"""Layer normalisation, alone and after a residual sum."""

from __future__ import annotations

from dataclasses import dataclass

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.tiles import Tensor, bank_spans, core_share, load_in_every_row, psum, sbuf, spans
from trnlab_kernels.tiles import P_MAX, apply, load

_STATS = 6  # the values that one bn_stats writes for each row
_RSQRT_LIMIT = 2.0**96  # the Scalar Engine's rsqrt is valid up to twice this


@dataclass
class Norm(nl.NKIObject):
    """A layer norm's parameters, repeated in every partition."""

    weight_sb: Tensor
    bias_sb: Tensor
    eps_sb: Tensor


@nki.jit
def ln(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Return LayerNorm(x), computed in float32 and rounded once.

    In:  x [T, H], bfloat16; weight and bias [H], float32; H <= 1024.
    Out: [T, H], bfloat16.
    Layout: tokens lie on the partitions, and the cores share them.
    """
    return _normalise_sum([x], weight, bias, eps)


@nki.jit
def res_ln(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Return LayerNorm(x + residual), as `ln` does. The sum is not rounded."""
    return _normalise_sum([x, residual], weight, bias, eps)


def _normalise_sum(terms: list[Tensor], weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    tokens, hidden = terms[0].shape
    out = nl.ndarray((tokens, hidden), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    first, last = core_share(tokens)
    if first == last:
        return out
    norm = load_norm(weight, bias, eps)
    for span in spans(first, last, P_MAX):
        top, bottom = span
        if len(terms) == 1:
            sum_sb = load(terms[0][top:bottom, :])
        else:  # the DMA engines add as they load, since the Vector Engine is the busiest
            sum_sb = sbuf((bottom - top, hidden), nl.float32)
            nisa.dma_compute(sum_sb, [terms[0][top:bottom, :], terms[1][top:bottom, :]], reduce_op=nl.add)
        pieces_sb, pieces_psum = [], []
        for columns in bank_spans(hidden):
            left, right = columns
            piece_psum = psum(bottom - top, right - left)
            nisa.activation(piece_psum, nl.copy, sum_sb[:, left:right])
            pieces_sb.append(sum_sb[:, left:right])
            pieces_psum.append(piece_psum)
        store_normalised(out[top:bottom, :], pieces_psum, moments(pieces_sb), norm)
    return out


def load_norm(weight: Tensor, bias: Tensor, eps: float) -> Norm:
    eps_sb = sbuf((P_MAX, 1), nl.float32)
    nisa.memset(eps_sb, eps)
    return Norm(load_in_every_row(weight), load_in_every_row(bias), eps_sb)


def moments(pieces: list[Tensor]) -> Tensor:
    """[rows, 2]: the mean and the variance of rows that are cut by `bank_spans`."""
    rows = pieces[0].shape[0]
    stats_sb = sbuf((rows, _STATS * len(pieces)), nl.float32)
    for piece in range(len(pieces)):
        nisa.bn_stats(stats_sb[:, nl.ds(_STATS * piece, _STATS)], pieces[piece])
    moments_sb = sbuf((rows, 2), nl.float32)
    nisa.bn_aggr(moments_sb, stats_sb)
    return moments_sb


def inverse_deviation(variance_sb: Tensor, eps_sb: Tensor) -> Tensor:
    """1 / sqrt(variance + eps). A variance that has overflowed gives NaN, where 0 would leave just the norm's bias."""
    finite_sb = apply(variance_sb, nl.subtract, variance_sb, nl.add, variance_sb)
    shrink_sb = apply(variance_sb, nl.less_equal, _RSQRT_LIMIT, nl.maximum, 2.0**-32)
    shrunk_sb = sbuf(variance_sb.shape, nl.float32)
    nisa.activation(shrunk_sb, nl.rsqrt, finite_sb, bias=eps_sb, scale=shrink_sb)
    return apply(shrink_sb, nl.maximum, 2.0**-16, nl.multiply, shrunk_sb)


def store_normalised(out_hbm: Tensor, pieces_psum: list[Tensor], moments_sb: Tensor, norm: Norm) -> None:
    """Normalise up to 128 rows that lie in PSUM, cut by `bank_spans`.

    They stay in PSUM until the last step, since the Vector Engine takes twice as long over two float32 inputs in SBUF.
    """
    rows, hidden = out_hbm.shape
    scale_sb = inverse_deviation(moments_sb[:, 1:2], norm.eps_sb[0:rows, :])

    out_sb = sbuf((rows, hidden))
    columns = bank_spans(hidden)
    for piece in range(len(pieces_psum)):
        left, right = columns[piece]
        piece_psum = pieces_psum[piece]
        weight_sb, bias_sb = norm.weight_sb[0:rows, left:right], norm.bias_sb[0:rows, left:right]
        nisa.scalar_tensor_tensor(piece_psum, piece_psum, nl.subtract, moments_sb[:, 0:1], nl.multiply, weight_sb)
        nisa.scalar_tensor_tensor(out_sb[:, left:right], piece_psum, nl.multiply, scale_sb, nl.add, bias_sb)
    nisa.dma_copy(dst=out_hbm, src=out_sb)
