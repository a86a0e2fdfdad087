"""The attention half of an encoder layer, from the QKV projection to the output projection."""

from __future__ import annotations

from dataclasses import dataclass

import nki
import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.heads import (
    Queries,
    attention_weights,
    group_width,
    rotate,
    rotation_matrices,
    weighted_values,
)
from trnlab_kernels.encoder.tiles import (
    Span,
    Tensor,
    bank_spans,
    core_share,
    largest_divisor,
    load_as_columns,
    load_in_every_row,
    load_transposed,
    matmul,
    matmul_into,
    psum,
    sbuf,
    spans,
)
from trnlab_kernels.tiles import BANK, P_MAX, is_trn1, load

_SCORES = 4096
"""The most scores that a partition holds for one head. Long sequences take fewer queries at a time."""
_PENDING_VALUES = 1024 * 768
"""The most of x that SBUF can hold while its keys and values are computed group by group."""
_LAG = 3
"""Heads between a softmax and the matmul that needs it, so that the Tensor Engine has work in the meantime."""


@dataclass
class Projection(nl.NKIObject):
    weight_sb: Tensor
    bias_sb: Tensor


@dataclass
class Block(nl.NKIObject):
    """What stays the same for the whole batch."""

    x: Tensor
    mask: Tensor
    tables: list[Tensor]  # cosines and sines, or nothing
    matrices_sb: list[Tensor]
    size: int  # of a head
    width: int  # of a group of heads
    q: Projection
    k: Projection
    v: Projection
    o: Projection


@dataclass
class Rows(nl.NKIObject):
    """Up to 128 tokens that lack only their output projection."""

    context_sb: Tensor
    out_hbm: Tensor


@dataclass
class Tokens(nl.NKIObject):
    """Up to 512 tokens, transposed, with the rotary tables of their positions."""

    x_sb: Tensor
    tables_sb: list[Tensor]
    start: int  # the first one's position


@dataclass
class Keys(nl.NKIObject):
    """K and V of the sequences in hand. V lacks its bias."""

    k_sb: Tensor  # [width, group, keys]
    v_sb: Tensor  # [128 keys, key tile, H]
    pending: list[Tokens]  # those whose K and V are still to be computed


@nki.jit
def attn_block(
    x: Tensor,
    mask: Tensor,
    q_weight: Tensor,
    q_bias: Tensor,
    k_weight: Tensor,
    k_bias: Tensor,
    v_weight: Tensor,
    v_bias: Tensor,
    o_weight: Tensor,
    o_bias: Tensor,
    heads: int,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
) -> Tensor:
    """Return o(softmax(rope(q(x)) rope(k(x))^T / sqrt(d)) v(x)), for heads of size d = H / heads.

    In:  x [B, L, H] and the weights [H out, H in], bfloat16; the biases [H], float32; mask [B, 1 or L, L], uint8,
         non-zero where a key is seen; optionally cos and sin [1 or B, d, L], bfloat16. Row i of sin multiplies element
         i of a head, on its way to the other half. L is a multiple of 128 up to 2048; H <= 1024; d <= 128.
    Out: [B, L, H], bfloat16. Sums and the softmax are float32.
    Layout: each core takes whole sequences. If one is left over, both compute its keys and values and each takes half
    of its queries, so the cores never wait for each other. Nothing but x and the result passes through HBM.
    """
    assert not is_trn1(), "attn_block needs trn2 or later, since trn1 cannot transpose within SBUF by DMA"
    batch, length, hidden = x.shape
    size, depth = hidden // heads, largest_divisor(hidden, P_MAX)
    width = group_width(heads, size)
    tables = [] if cos == None else [cos, sin]
    k = Projection(load_transposed(k_weight, depth), load_as_columns(k_bias, width))
    v = Projection(load_transposed(v_weight, depth), load_as_columns(v_bias, width))
    q = Projection(load_transposed(q_weight, depth), load_as_columns(q_bias, width))
    o = Projection(load_transposed(o_weight, width), load_in_every_row(o_bias))
    matrices_sb = rotation_matrices(width, size) if len(tables) else []
    block = Block(x, mask, tables, matrices_sb, size, width, q, k, v, o)

    out = nl.ndarray(x.shape, dtype=nl.bfloat16, buffer=nl.shared_hbm)
    whole = batch - batch % nl.num_programs(0)
    first, last = core_share(whole)
    backlog: list[Rows] = []
    for sequences in spans(first, last, max(1, BANK // length)):
        backlog = _attend(out, block, sequences, (0, length), backlog)
    if whole < batch:
        backlog = _attend(out, block, (whole, batch), core_share(length), backlog)
    for rows in backlog:
        _project_out(rows, o)
    return out


def _attend(out: Tensor, block: Block, sequences: Span, positions: Span, backlog: list[Rows]) -> list[Rows]:
    """The output at these positions of these sequences. Several sequences come only with all of their positions.

    Each part's output projection waits for the next part's softmax, during which the Tensor Engine has time for it.
    So this finishes `backlog`, and returns the rows that it leaves.
    """
    length = block.x.shape[1]
    keys = _start_keys(block, sequences)
    height = P_MAX if (positions[1] - positions[0]) % P_MAX == 0 else P_MAX // 2
    for part in spans(positions[0], positions[1], min(BANK, height * (_SCORES // length))):
        queries = Queries(_load_masks(block.mask, sequences, part, height), sequences[1] - sequences[0])
        is_whole = part[1] - part[0] == length
        tokens = keys.pending[0] if is_whole else _load_tokens(block, sequences, part)
        context_sb = _context(block, tokens, keys, queries, backlog)
        keys, backlog = Keys(keys.k_sb, keys.v_sb, []), []
        for span in spans(0, context_sb.shape[2], P_MAX):
            top, bottom = span
            backlog.append(Rows(context_sb[:, :, top:bottom], _rows(out, sequences, part)[top:bottom, :]))
    return backlog


def _rows(tensor: Tensor, sequences: Span, positions: Span) -> Tensor:
    batch, length, hidden = tensor.shape
    start, stop = sequences[0] * length + positions[0], (sequences[1] - 1) * length + positions[1]
    return tensor.reshape((batch * length, hidden))[start:stop, :]


def _load_tokens(block: Block, sequences: Span, positions: Span) -> Tokens:
    count, extent = sequences[1] - sequences[0], positions[1] - positions[0]
    x_sb = load_transposed(_rows(block.x, sequences, positions), block.q.weight_sb.shape[0])
    tables_sb = []
    for table in block.tables:
        copies, size, _ = table.shape
        first, loaded = (sequences[0], count) if copies > 1 else (0, 1)
        source = table[nl.ds(first, loaded), :, nl.ds(positions[0], extent)].permute((1, 0, 2))
        table_sb = sbuf((block.width, count, extent))
        for top in range(0, block.width, size):
            nisa.dma_copy(dst=table_sb[top : top + size, 0:loaded, :], src=source)
        for sequence in range(loaded, count):
            nisa.tensor_copy(dst=table_sb[:, sequence, :], src=table_sb[:, 0, :])
        tables_sb.append(table_sb.reshape((block.width, count * extent)))
    return Tokens(x_sb, tables_sb, positions[0])


def _load_masks(mask: Tensor, sequences: Span, positions: Span, height: int) -> list[Tensor]:
    _, rows, length = mask.shape
    step = length if rows > 1 else 0
    count, tiles = sequences[1] - sequences[0], (positions[1] - positions[0]) // height
    masks_sb = []
    for sequence in range(sequences[0], sequences[0] + count):
        start = sequence * rows * length + positions[0] * step
        loaded = tiles if rows > 1 else 1  # one row for all queries gives one tile for all of them
        sequence_sb = load(mask.ap([[step, height], [length * height, loaded], [1, length]], offset=start))
        for tile in range(tiles):
            masks_sb.append(sequence_sb[:, tile % loaded, :])
    return masks_sb


def _project_group(
    dst_sb: Tensor, block: Block, projection: Projection, group: int, tokens: Tokens, scale: float
) -> None:
    """dst = scale * rope(projection(tokens)), for one group of heads."""
    group_psum = matmul(projection.weight_sb[:, :, nl.ds(group * block.width, block.width)], tokens.x_sb)
    bias_sb = projection.bias_sb[:, group : group + 1]
    if len(block.tables):
        nisa.activation(dst_sb, nl.copy, rotate(group_psum, bias_sb, tokens.tables_sb, block.matrices_sb), scale=scale)
    else:
        nisa.tensor_scalar(dst_sb, group_psum, nl.add, bias_sb, op1=nl.multiply, operand1=scale)


def _start_keys(block: Block, sequences: Span) -> Keys:
    """Where there is room, the projections are left pending, to fill the Tensor Engine's time during the softmax."""
    _, length, hidden = block.x.shape
    count, groups = (sequences[1] - sequences[0]) * length, hidden // block.width
    keys = Keys(sbuf((block.width, groups, count)), sbuf((P_MAX, count // P_MAX, hidden)), [])
    pending = []
    for part in spans(0, length, BANK):
        tokens = _load_tokens(block, sequences, part)
        if count * hidden <= _PENDING_VALUES:
            pending.append(tokens)
        else:
            for group in range(groups):
                _project_keys(keys, block, group, tokens)
    return Keys(keys.k_sb, keys.v_sb, pending)


def _project_keys(keys: Keys, block: Block, group: int, tokens: Tokens) -> None:
    count, features = tokens.x_sb.shape[2], nl.ds(group * block.width, block.width)
    _project_group(keys.k_sb[:, group, nl.ds(tokens.start, count)], block, block.k, group, tokens, 1.0)
    tiles = count // P_MAX
    v_psum = psum(P_MAX, tiles * block.width).reshape((P_MAX, tiles, block.width))
    for tile in range(tiles):
        tile_sb = tokens.x_sb[:, :, nl.ds(tile * P_MAX, P_MAX)]
        matmul_into(v_psum[:, tile, :], tile_sb, block.v.weight_sb[:, :, features])
    nisa.activation(keys.v_sb[:, nl.ds(tokens.start // P_MAX, tiles), features], nl.copy, v_psum)


def _prepare_group(q_sb: Tensor, keys: Keys, block: Block, group: int, tokens: Tokens) -> None:
    _project_group(q_sb[:, group, :], block, block.q, group, tokens, block.size**-0.5)
    for pending in keys.pending:
        _project_keys(keys, block, group, pending)


def _context(block: Block, tokens: Tokens, keys: Keys, queries: Queries, backlog: list[Rows]) -> Tensor:
    """[width, group, queries]. A query's weights sum to 1, so V's bias can be added here, where it costs nothing."""
    size, groups, count = block.size, keys.k_sb.shape[1], tokens.x_sb.shape[2]
    members = block.width // size
    q_sb, context_sb = sbuf((block.width, groups, count)), sbuf((block.width, groups, count))
    _prepare_group(q_sb, keys, block, 0, tokens)
    weights_sb = []
    for head in range(groups * members + _LAG):
        group, top = head // members, head % members * size
        if group < groups:
            weights_sb.append(attention_weights(q_sb[:, group, :], keys.k_sb[:, group, :], top, size, queries))
        if top == 0 and group + 1 < groups:
            _prepare_group(q_sb, keys, block, group + 1, tokens)
        for index in range(len(backlog)):
            if head == (2 * index + 1) * groups * members // (2 * len(backlog)):
                _project_out(backlog[index], block.o)
        if head >= _LAG:
            done, rows = (head - _LAG) // members, nl.ds((head - _LAG) % members * size, size)
            v_sb = keys.v_sb[:, :, nl.ds(done * block.width, block.width)]
            group_psum = weighted_values(weights_sb[head - _LAG], v_sb, queries.sequences)
            bias_sb = block.v.bias_sb[rows, done : done + 1]
            nisa.activation(context_sb[rows, done, :], nl.copy, group_psum[rows, :], bias=bias_sb)
    return context_sb


def _project_out(rows: Rows, o: Projection) -> None:
    tokens, hidden = rows.out_hbm.shape
    out_sb = sbuf((tokens, hidden))
    for columns in bank_spans(hidden):
        left, right = columns
        out_psum = matmul(rows.context_sb, o.weight_sb[:, :, left:right])
        nisa.tensor_tensor(out_sb[:, left:right], out_psum, o.bias_sb[0:tokens, left:right], nl.add)
    nisa.dma_copy(dst=rows.out_hbm, src=out_sb)
