"""Attention heads on chip: their rotation by position, and the masked softmax between their two matmuls.

Q, K and the context are kept as [features, tokens]. A group is as many whole heads as share the partitions.
"""

from __future__ import annotations

from dataclasses import dataclass

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.encoder.tiles import Tensor, largest_divisor, psum, sbuf, spans
from trnlab_kernels.tiles import BANK, P_MAX

_MASKED = -3.0e38
"""Finite, so that a query with no key to see gets equal weights and not NaN."""


@dataclass
class Queries(nl.NKIObject):
    """Up to 512 queries in tiles of equal height: part of one sequence, or several whole ones."""

    masks_sb: list[Tensor]  # for each tile, [height, L]: non-zero where a query sees a key
    sequences: int


def group_width(heads: int, size: int) -> int:
    """The partitions that a group of heads takes. An operand can start only at a multiple of 32 that fits its size."""
    return size * largest_divisor(heads, P_MAX // size) if size in (32, 64) else size


def rotation_matrices(width: int, size: int) -> list[Tensor]:
    """The identity, and the matrix that turns each head's halves (a, b) into (-b, a)."""
    identity_sb = nl.shared_identity_matrix(width, dtype=nl.bfloat16)
    turn_sb = sbuf((width, width))
    half = size // 2
    for head in range(0, width, size):
        first, second = nl.ds(head, half), nl.ds(head + half, half)
        nisa.tensor_scalar(turn_sb[:, first], identity_sb[:, second], nl.multiply, -1.0)
        nisa.tensor_copy(turn_sb[:, second], identity_sb[:, first])
    return [identity_sb, turn_sb]


def rotate(group_psum: Tensor, bias_sb: Tensor, tables_sb: list[Tensor], matrices_sb: list[Tensor]) -> Tensor:
    """RoPE of group + bias, in PSUM. The halves of a head lie on different partitions, so a matmul swaps them."""
    rotated_psum = psum(group_psum.shape[0], group_psum.shape[1])
    for term in range(2):
        term_sb = sbuf(group_psum.shape)
        nisa.scalar_tensor_tensor(term_sb, group_psum, nl.add, bias_sb, nl.multiply, tables_sb[term])
        nisa.nc_matmul(rotated_psum, matrices_sb[term], term_sb, accumulate=term > 0)
    return rotated_psum


def attention_weights(q_sb: Tensor, k_sb: Tensor, top: int, size: int, queries: Queries) -> Tensor:
    """softmax(Q K^T) of the head at partition `top`, transposed: [128 keys, query tile, key tile, queries]."""
    tiles = len(queries.masks_sb)
    height, length = queries.masks_sb[0].shape
    scores_sb = sbuf((height, tiles, length), nl.float32)
    largest_sb = sbuf((height, tiles), nl.float32)
    for tile in range(tiles):
        first_key = tile * queries.sequences // tiles * length
        for columns in spans(0, length, BANK):
            left, right = columns
            scores_psum = psum(height, right - left)
            nisa.nc_matmul(
                scores_psum,
                q_sb[top : top + size, nl.ds(tile * height, height)],
                k_sb[top : top + size, first_key + left : first_key + right],
                accumulate=False,
                tile_position=(top, 0),
                tile_size=(size if size in (32, 64) else P_MAX, P_MAX),
            )
            nisa.select_reduce(
                scores_sb[:, tile, left:right],
                queries.masks_sb[tile][:, left:right],
                scores_psum,
                _MASKED,
                reduce_res=largest_sb[:, tile : tile + 1] if right == length else None,
                reduce_cmd=nisa.reduce_cmd.reduce if left else nisa.reduce_cmd.reset_reduce,
            )
    weights_sb = _softmax(scores_sb, largest_sb)
    blocks = tiles * length // P_MAX
    transposed_sb = sbuf((P_MAX, blocks, height))
    nisa.dma_transpose(dst=transposed_sb, src=weights_sb.reshape((height, blocks, P_MAX)), axes=(2, 1, 0))
    return transposed_sb.reshape((P_MAX, tiles, length // P_MAX, height))


def _softmax(scores_sb: Tensor, largest_sb: Tensor) -> Tensor:
    shift_sb = sbuf(largest_sb.shape, nl.float32)
    nisa.activation(shift_sb, nl.copy, largest_sb, scale=-1.0)
    weights_sb, totals_sb = sbuf(scores_sb.shape), sbuf(largest_sb.shape, nl.float32)
    for tile in range(scores_sb.shape[1]):
        column = nl.ds(tile, 1)
        nisa.activation_reduce(
            weights_sb[:, tile, :],
            nl.exp,
            scores_sb[:, tile, :],
            nl.add,
            totals_sb[:, column],
            bias=shift_sb[:, column],
        )
    nisa.reciprocal(totals_sb, totals_sb)
    for tile in range(scores_sb.shape[1]):
        row_sb = weights_sb[:, tile, :]
        nisa.tensor_scalar(row_sb, row_sb, nl.multiply, totals_sb[:, tile : tile + 1], engine=nisa.engine.vector)
    return weights_sb


def weighted_values(weights_sb: Tensor, v_sb: Tensor, sequences: int) -> Tensor:
    """[width, queries] in PSUM, from one head's `attention_weights` and its group's V, [128 keys, key tile, width].

    Only that head's rows mean anything. The others cost no time, and put it on the partitions where it is to stay.
    """
    _, tiles, key_tiles, height = weights_sb.shape
    own = tiles // sequences
    context_psum = psum(v_sb.shape[2], tiles * height)
    for sequence in range(sequences):
        for key_tile in range(key_tiles):
            nisa.nc_matmul(
                context_psum[:, nl.ds(sequence * own * height, own * height)],
                v_sb[:, sequence * key_tiles + key_tile, :],
                weights_sb[:, nl.ds(sequence * own, own), key_tile, :],
                accumulate=key_tile > 0,
            )
    return context_psum
