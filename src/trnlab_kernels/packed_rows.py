"""Rows of 4-bit codes: gathered from a table in HBM, many with one DMA, and unpacked."""

from __future__ import annotations

from typing import Any

import nki.isa as nisa
import nki.language as nl

from trnlab_kernels.tiles import P_MAX, cast, is_trn1, sbuf

TRAILER = 4  # a row ends with its float16 scale and bias


def takes_several_columns() -> bool:
    """Whether one DMA can gather by several columns of indices. That came in NKI 0.7, as did `nisa.dependency`."""
    return hasattr(nisa, "dependency") and not is_trn1()


def in_gather_order(indices_sb: Any) -> Any:
    """[128, gathers, columns] indices, placed so that `gather` brings each row to the place that its index had.

    A DMA reads several columns of indices downwards, and writes its rows one partition after another.
    """
    if not takes_several_columns():
        return indices_sb
    _, gathers, columns = indices_sb.shape
    staged_hbm = nl.ndarray((gathers, P_MAX, columns), dtype=nl.int32, buffer=nl.private_hbm)
    nisa.dma_copy(dst=staged_hbm.permute((1, 0, 2)), src=indices_sb, dge_mode=nisa.dge_mode.hwdge)
    ordered_sb = sbuf((P_MAX, gathers * columns), nl.int32)
    nisa.dma_transpose(dst=ordered_sb, src=staged_hbm.reshape((gathers * columns, P_MAX)))
    return ordered_sb.reshape((P_MAX, gathers, columns))


def gather(table: Any, indices_sb: Any) -> Any:
    """[128, columns, bytes], for one gather of `in_gather_order`."""
    columns, size = indices_sb.shape[1], table.shape[1]
    rows_sb, batch = sbuf((P_MAX, columns, size), nl.uint8), columns if takes_several_columns() else 1
    for first in range(0, columns, batch):
        offsets_sb = indices_sb[:, first : first + batch]
        picked = table.ap([[size, P_MAX * batch], [1, size]], vector_offset=offsets_sb, indirect_dim=0)
        nisa.dma_copy(dst=rows_sb[:, first : first + batch], src=picked)
    return rows_sb


def codes_of(rows_sb: Any) -> Any:
    """[128, columns, D]: each row's low nibbles, then its high ones. Masking whole words does four at once."""
    columns, pairs = rows_sb.shape[1], rows_sb.shape[2] - TRAILER
    word, size, mask = (nl.uint32, 4, 0x0F0F0F0F) if pairs % 4 == 0 else (nl.uint8, 1, 0x0F)
    packed_sb = rows_sb.view(word)[:, :, : pairs // size]
    codes_sb = sbuf((P_MAX, columns, 2, pairs // size), word)
    nisa.tensor_scalar(codes_sb[:, :, 0], packed_sb, nl.bitwise_and, mask)
    nisa.tensor_scalar(codes_sb[:, :, 1], packed_sb, nl.right_shift, 4, op1=nl.bitwise_and, operand1=mask)
    return codes_sb.view(nl.uint8).reshape((P_MAX, columns, 2 * pairs))


def trailers_of(rows_sb: Any) -> Any:
    """[128, columns, 2] in float16: each row's scale and bias. The copy aligns them."""
    return cast(rows_sb[:, :, rows_sb.shape[2] - TRAILER :], nl.uint8).view(nl.float16)
