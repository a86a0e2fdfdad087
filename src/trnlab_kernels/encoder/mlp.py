"""The feed-forward half of an encoder layer: both projections, the residual sum and the layer norm."""

from __future__ import annotations

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.norm import Norm, load_norm, moments, store_normalised
from trnlab_kernels.encoder.tiles import (
    Tensor,
    bank_spans,
    core_share,
    largest_divisor,
    load_as_columns,
    load_in_every_row,
    load_transposed,
    matmul,
    sbuf,
    spans,
)
from trnlab_kernels.tiles import BANK, P_MAX, load

_WEIGHT_BYTES = 128 * 1024
"""Of each SBUF partition. If the weights need more, those of the first projection are loaded anew for each block."""
_SLAB_CHUNKS = 4
"""The first projection's weights come in slabs, so that work starts before all of them have arrived."""


@nki.jit
def gated_mlp_ln(
    x: Tensor,
    gate_weight: Tensor,
    up_weight: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float,
    tanh_gelu: bool = False,
) -> Tensor:
    """Return LayerNorm(x + down(GELU(gate(x)) * up(x))).

    In:  x [T, H], gate_weight and up_weight [I, H], down_weight [H, I], all bfloat16; the vectors [H], float32;
         H <= 1024, I <= 4096.
    Out: [T, H], bfloat16. Sums are float32, and only the activations between the projections are rounded.
    Layout: the cores share the tokens, and take them 512 at a time. The first projection leaves its features on the
    partitions, so the second needs no transpose and leaves the tokens there, as the norm wants them.
    """
    return _feed_forward(
        x, [gate_weight, up_weight], [], down_weight, down_bias, norm_weight, norm_bias, eps, tanh_gelu
    )


@nki.jit
def mlp_ln(
    x: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float,
    tanh_gelu: bool = False,
) -> Tensor:
    """Return LayerNorm(x + down(GELU(up(x)))), as `gated_mlp_ln` does. up_bias is [I], float32."""
    return _feed_forward(x, [up_weight], [up_bias], down_weight, down_bias, norm_weight, norm_bias, eps, tanh_gelu)


def _feed_forward(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    down_weight: Tensor,
    down_bias: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    eps: float,
    tanh_gelu: bool,
) -> Tensor:
    """The first projection is two weights with no bias, or one of each."""
    hidden, inner = down_weight.shape
    depth, inner_depth = largest_divisor(hidden, P_MAX), largest_divisor(inner, P_MAX)
    slabs = spans(0, inner // inner_depth, _SLAB_CHUNKS)
    resident = 2 * (len(weights) * inner * hidden // depth + hidden * inner // inner_depth) <= _WEIGHT_BYTES
    out = nl.ndarray(x.shape, dtype=nl.bfloat16, buffer=nl.shared_hbm)
    first, last = core_share(x.shape[0])
    if first == last:
        return out
    norm = load_norm(norm_weight, norm_bias, eps)
    gelu = nl.gelu_apprx_tanh if tanh_gelu else nl.gelu
    down_bias_sb = load_in_every_row(down_bias)
    biases_sb = []
    for bias in biases:
        biases_sb.append(load_as_columns(bias, inner_depth))

    slabs_sb: list[list[Tensor]] = []
    for span in spans(first, last, BANK):
        start, stop = span
        x_sb = load_transposed(x[start:stop, :], depth)
        inner_sb = sbuf((inner_depth, inner // inner_depth, stop - start))
        for slab in range(len(slabs)):
            low, high = slabs[slab]
            if start == first or not resident:
                slabs_sb.append(_load_slab(weights, low * inner_depth, high * inner_depth, depth))
            slab_sb = slabs_sb[slab if resident else len(slabs_sb) - 1]
            for chunk in range(low, high):
                features = nl.ds((chunk - low) * inner_depth, inner_depth)
                first_psum = matmul(slab_sb[0][:, :, features], x_sb)
                if len(weights) == 1:
                    nisa.activation(inner_sb[:, chunk, :], gelu, first_psum, bias=biases_sb[0][:, chunk : chunk + 1])
                else:
                    gate_sb = sbuf(first_psum.shape, nl.float32)
                    nisa.activation(gate_sb, gelu, first_psum)
                    up_psum = matmul(slab_sb[1][:, :, features], x_sb)
                    nisa.tensor_tensor(inner_sb[:, chunk, :], up_psum, gate_sb, nl.multiply)
        if start == first:
            down_sb = load_transposed(down_weight, inner_depth)
        _project_down(out[start:stop, :], x[start:stop, :], inner_sb, down_sb, down_bias_sb, norm)
    return out


def _load_slab(weights: list[Tensor], start: int, stop: int, depth: int) -> list[Tensor]:
    slab_sb = []
    for weight in weights:
        slab_sb.append(load_transposed(weight[start:stop, :], depth))
    return slab_sb


def _project_down(
    out_hbm: Tensor, x_hbm: Tensor, inner_sb: Tensor, down_sb: Tensor, bias_sb: Tensor, norm: Norm
) -> None:
    tokens, hidden = x_hbm.shape
    for span in spans(0, tokens, P_MAX):
        top, bottom = span
        addend_sb = sbuf((bottom - top, hidden), nl.float32)
        nisa.tensor_tensor(addend_sb, load(x_hbm[top:bottom, :]), bias_sb[0 : bottom - top, :], nl.add)
        pieces_psum = []
        for columns in bank_spans(hidden):
            left, right = columns
            piece_psum = matmul(inner_sb[:, :, top:bottom], down_sb[:, :, left:right])
            nisa.tensor_tensor(piece_psum, piece_psum, addend_sb[:, left:right], nl.add)
            pieces_psum.append(piece_psum)
        store_normalised(out_hbm[top:bottom, :], pieces_psum, moments(pieces_psum), norm)
