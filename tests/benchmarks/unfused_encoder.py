"""An encoder layer's steps as kernels of their own, built from the fused kernels' parts, for a fair comparison."""

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.heads import Queries, attention_weights, weighted_values
from trnlab_kernels.encoder.tiles import (
    BANK,
    PARTITIONS,
    bank_spans,
    core_share,
    load,
    load_in_every_row,
    load_transposed,
    product,
    sbuf,
    spans,
)

LAG = 3


@nki.jit
def linear(x, weight, bias):
    """x @ weight.T + bias, with the weight kept in SBUF."""
    out = nl.ndarray((x.shape[0], weight.shape[0]), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    columns, slabs_sb = bank_spans(weight.shape[0]), []
    for left, right in columns:
        slabs_sb.append(load_transposed(weight[left:right, :], PARTITIONS))
    bias_sb = load_in_every_row(bias)
    first, last = core_share(x.shape[0])
    for start, stop in spans(first, last, BANK):
        x_sb = load_transposed(x[start:stop, :], PARTITIONS)
        for top, bottom in spans(0, stop - start, PARTITIONS):
            out_sb = sbuf((bottom - top, weight.shape[0]))
            for slab in range(len(columns)):
                left, right = columns[slab]
                piece_psum = product(x_sb[:, :, top:bottom], slabs_sb[slab])
                nisa.tensor_tensor(out_sb[:, left:right], piece_psum, bias_sb[0 : bottom - top, left:right], nl.add)
            nisa.dma_copy(dst=out[start + top : start + bottom, :], src=out_sb)
    return out


@nki.jit
def gate(up_gate):
    """up * GELU(gate), from the two side by side."""
    tokens, inner = up_gate.shape[0], up_gate.shape[1] // 2
    out = nl.ndarray((tokens, inner), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    first, last = core_share(tokens)
    for top, bottom in spans(first, last, PARTITIONS):
        both_sb, out_sb = load(up_gate[top:bottom, :]), sbuf((bottom - top, inner))
        nisa.activation(out_sb, nl.gelu_apprx_tanh, both_sb[:, inner : 2 * inner])
        nisa.tensor_tensor(out_sb, out_sb, both_sb[:, 0:inner], nl.multiply)
        nisa.dma_copy(dst=out[top:bottom, :], src=out_sb)
    return out


@nki.jit
def attention(qkv, heads):
    """softmax(Q K^T) V as [B, 128, H / 128, L], from Q, K and V side by side. L is 128, 256, 384 or 512."""
    batch, length, hidden = qkv.shape[0], qkv.shape[1], qkv.shape[2] // 3
    size, groups, tiles = hidden // heads, hidden // PARTITIONS, length // PARTITIONS
    out = nl.ndarray((batch, PARTITIONS, groups, length), dtype=nl.bfloat16, buffer=nl.shared_hbm)
    seen_sb = sbuf((PARTITIONS, length), nl.uint8)
    nisa.memset(seen_sb, 1)
    queries = Queries([seen_sb] * tiles, 1)
    first, last = core_share(batch)
    for sequence in range(first, last):
        qk_sb = load_transposed(qkv[sequence, :, 0 : 2 * hidden], PARTITIONS)
        pattern = [[3 * hidden, PARTITIONS], [3 * hidden * PARTITIONS, tiles], [1, hidden]]
        v_sb = load(qkv.ap(pattern, offset=(3 * sequence * length + 2) * hidden))
        context_sb, weights_sb = sbuf((PARTITIONS, groups, length)), []
        for head in range(heads + LAG):
            if head < heads:
                group, top = head * size // PARTITIONS, head * size % PARTITIONS
                weights_sb.append(
                    attention_weights(qk_sb[:, group, :], qk_sb[:, groups + group, :], top, size, queries)
                )
            if head >= LAG:
                group, rows = (head - LAG) * size // PARTITIONS, nl.ds((head - LAG) * size % PARTITIONS, size)
                group_psum = weighted_values(
                    weights_sb[head - LAG], v_sb[:, :, nl.ds(group * PARTITIONS, PARTITIONS)], 1
                )
                nisa.activation(context_sb[rows, group, :], nl.copy, group_psum[rows, :])
        nisa.dma_copy(dst=out[sequence], src=context_sb)
    return out
