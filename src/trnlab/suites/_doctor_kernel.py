"""The kernels with which `trnlab doctor` tries a device. `double` is valid on every chip and at either LNC.

They live here because the suites are the only part of the lab that the SDK's environments can import.
"""

from typing import Any

import nki
import nki.isa as nisa
import nki.language as nl


@nki.jit
def double(x: Any) -> Any:
    """Return 2 * x, for x [P, F] in HBM with P <= 128. Each core takes an equal share of the columns."""
    width = x.shape[1] // nl.num_programs(0)
    start = nl.program_id(0) * width
    out = nl.ndarray(x.shape, dtype=x.dtype, buffer=nl.shared_hbm)
    x_sb = nl.ndarray((x.shape[0], width), dtype=x.dtype, buffer=nl.sbuf)
    out_sb = nl.ndarray((x.shape[0], width), dtype=x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=x_sb, src=x[:, start : start + width])
    nisa.tensor_tensor(dst=out_sb, data1=x_sb, data2=x_sb, op=nl.add)
    nisa.dma_copy(dst=out[:, start : start + width], src=out_sb)
    return out


@nki.jit
def add_into(total: Any, pair: Any) -> Any:
    """Overwrite `total` with the sum of the two tensors in the tuple `pair`, and return it. All are [P, F] in HBM."""
    first_sb = nl.ndarray(total.shape, dtype=total.dtype, buffer=nl.sbuf)
    second_sb = nl.ndarray(total.shape, dtype=total.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=first_sb, src=pair[0])
    nisa.dma_copy(dst=second_sb, src=pair[1])
    nisa.tensor_tensor(dst=first_sb, data1=first_sb, data2=second_sb, op=nl.add)
    nisa.dma_copy(dst=total, src=first_sb)
    return total
