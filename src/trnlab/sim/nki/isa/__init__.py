"""`nki.isa`."""

from trnlab.sim.isa.activation import activate2, activation, activation_reduce, exponential
from trnlab.sim.isa.copy import memset, nc_stream_shuffle, tensor_copy
from trnlab.sim.isa.copy import tensor_copy_dynamic as tensor_copy_dynamic_dst
from trnlab.sim.isa.copy import tensor_copy_dynamic as tensor_copy_dynamic_src
from trnlab.sim.isa.dma import dma_compute, dma_copy
from trnlab.sim.isa.dma_transpose import dma_transpose
from trnlab.sim.isa.elementwise import reciprocal, scalar_tensor_tensor, tensor_scalar, tensor_tensor
from trnlab.sim.isa.exchange import core_barrier, sendrecv, sendrecv_compute
from trnlab.sim.isa.gather import local_gather, nc_n_gather
from trnlab.sim.isa.matmul import nc_matmul, nc_transpose
from trnlab.sim.isa.microscaling import nc_matmul_mx, quantize_mx
from trnlab.sim.isa.ordering import Dependency as dependency
from trnlab.sim.isa.ordering import NkiInstruction, instruction
from trnlab.sim.isa.randomness import dropout, rand2, rand_get_state, rand_set_state, rng, set_rng_seed
from trnlab.sim.isa.reduction import (
    bn_aggr,
    bn_stats,
    tensor_partition_reduce,
    tensor_reduce,
    tensor_scalar_cumulative,
    tensor_scalar_reduce,
    tensor_tensor_scan,
)
from trnlab.sim.isa.registers import VirtualRegister, register_alloc, register_load, register_move, register_store
from trnlab.sim.isa.scalars import NkiScalar, scalar_alu, scalar_load, scalar_store
from trnlab.sim.isa.search import max8, nc_find_index8, nc_match_replace8, nonzero_with_count, sequence_bounds, topk
from trnlab.sim.isa.selection import affine_select, iota, range_select, select_reduce, tensor_copy_predicated
from trnlab.sim.isa.slips import guard_exports as _guard_exports
from trnlab.sim.language.chip import get_nc_sub_version, get_nc_version
from trnlab.sim.launch.legacy import explain_missing as _explain_missing
from trnlab.sim.launch.restrictions import restrict_class as _restrict_class
from trnlab.sim.launch.restrictions import restrict_module as _restrict
from trnlab.sim.nki.isa.constants import (
    dge_mode,
    dma_engine,
    engine,
    gpsimd_engine,
    matmul_perf_mode,
    nc_version,
    oob_mode,
    reduce_cmd,
    scalar_engine,
    tensor_engine,
    unknown_engine,
    vector_engine,
)
from trnlab.trace.findings import KernelError as NkiValidationError

_guard_exports(globals(), "nisa")
__getattr__ = _explain_missing("nki.isa")
_restrict_class(NkiInstruction, "NkiInstruction")
_restrict(globals(), "nki.isa")
