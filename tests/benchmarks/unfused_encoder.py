"""An encoder layer's steps as kernels of their own, built from the fused kernels' parts, for a fair comparison."""

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.heads import Queries, attention_weights, weighted_values
from trnlab_kernels.encoder.tiles import (
    bank_spans,
    core_share,
    load_in_every_row,
    load_transposed,
    matmul,
    sbuf,
    spans,
)
from trnlab_kernels.tiles import BANK, P_MAX, load

LAG = 3


@nki.jit
def linear(x, weight, bias):
    """x @ weight.T + bias, with the weight kept in SBUF."""
    out = nl.ndarray((x.shape[0], weight.shape[0]), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    columns, slabs_sb = bank_spans(weight.shape[0]), []
    for span in columns:
        left, right = span
        slabs_sb.append(load_transposed(weight[left:right, :], P_MAX))
    bias_sb = load_in_every_row(bias)
    first, last = core_share(x.shape[0])
    for block in spans(first, last, BANK):
        start, stop = block
        x_sb = load_transposed(x[start:stop, :], P_MAX)
        for rows in spans(0, stop - start, P_MAX):
            top, bottom = rows
            out_sb = sbuf((bottom - top, weight.shape[0]))
            for slab in range(len(columns)):
                left, right = columns[slab]
                piece_psum = matmul(x_sb[:, :, top:bottom], slabs_sb[slab])
                nisa.tensor_tensor(out_sb[:, left:right], piece_psum, bias_sb[0 : bottom - top, left:right], nl.add)
            nisa.dma_copy(dst=out[start + top : start + bottom, :], src=out_sb)
    return out


@nki.jit
def gate(up_gate):
    """up * GELU(gate), from the two side by side."""
    tokens, inner = up_gate.shape[0], up_gate.shape[1] // 2
    out = nl.ndarray((tokens, inner), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    first, last = core_share(tokens)
    for rows in spans(first, last, P_MAX):
        top, bottom = rows
        both_sb, out_sb = load(up_gate[top:bottom, :]), sbuf((bottom - top, inner))
        nisa.activation(out_sb, nl.gelu_apprx_tanh, both_sb[:, inner : 2 * inner])
        nisa.tensor_tensor(out_sb, out_sb, both_sb[:, 0:inner], nl.multiply)
        nisa.dma_copy(dst=out[top:bottom, :], src=out_sb)
    return out


@nki.jit
def attention(qkv, heads):
    """softmax(Q K^T) V as [B, 128, H / 128, L], from Q, K and V side by side. L is 128, 256, 384 or 512."""
    batch, length, hidden = qkv.shape[0], qkv.shape[1], qkv.shape[2] // 3
    size, groups, tiles = hidden // heads, hidden // P_MAX, length // P_MAX
    out = nl.ndarray((batch, P_MAX, groups, length), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    seen_sb = sbuf((P_MAX, length), nl.uint8)
    nisa.memset(seen_sb, 1)
    queries = Queries([seen_sb] * tiles, 1)
    first, last = core_share(batch)
    for sequence in range(first, last):
        qk_sb = load_transposed(qkv[sequence, :, 0 : 2 * hidden], P_MAX)
        pattern = [[3 * hidden, P_MAX], [3 * hidden * P_MAX, tiles], [1, hidden]]
        v_sb = load(qkv.ap(pattern, offset=(3 * sequence * length + 2) * hidden))
        context_sb, weights_sb = sbuf((P_MAX, groups, length)), []
        for head in range(heads + LAG):
            if head < heads:
                group, top = head * size // P_MAX, head * size % P_MAX
                weights_sb.append(
                    attention_weights(qk_sb[:, group, :], qk_sb[:, groups + group, :], top, size, queries)
                )
            if head >= LAG:
                group, rows = (head - LAG) * size // P_MAX, nl.ds((head - LAG) * size % P_MAX, size)
                group_psum = weighted_values(weights_sb[head - LAG], v_sb[:, :, nl.ds(group * P_MAX, P_MAX)], 1)
                nisa.activation(context_sb[rows, group, :], nl.copy, group_psum[rows, :])
        nisa.dma_copy(dst=out[sequence], src=context_sb)
    return out
