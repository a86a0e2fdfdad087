"""`nki.language`."""

from trnlab.sim.isa.ordering import no_reorder
from trnlab.sim.isa.slips import guard_exports as _guard_exports
from trnlab.sim.language.chip import TileSize as _TileSize
from trnlab.sim.language.chip import num_programs, program_id, program_ndim
from trnlab.sim.language.control import (
    dynamic_range,
    fori_loop,
    if_else,
    static_range,
    while_loop,
)
from trnlab.sim.language.creation import (
    empty_like,
    full,
    is_hbm,
    is_on_chip,
    is_psum,
    is_sbuf,
    ones,
    rand,
    random_seed,
    shared_constant,
    shared_identity_matrix,
    zeros,
    zeros_like,
)
from trnlab.sim.language.grids import NkiBlockGrid, NkiGrid, NkiTileGrid, alloc_blocks, alloc_tiles, blocks, tiles
from trnlab.sim.language.movement import (
    broadcast_to,
    copy,
    device_print,
    expand_dims,
    gather_flattened,
    load,
    load_transpose2d,
    matmul,
    store,
    transpose,
)
from trnlab.sim.language.operators import abs_ as abs
from trnlab.sim.language.operators import (
    abs_max,
    abs_min,
    add,
    arctan,
    average,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    bypass,
    ceil,
    cos,
    divide,
    dropout,
    equal,
    erf,
    erf_dx,
    exp,
    floor,
    fmod,
    gelu,
    gelu_apprx_sigmoid,
    gelu_apprx_sigmoid_dx,
    gelu_apprx_tanh,
    gelu_dx,
    greater,
    greater_equal,
    invert,
    left_shift,
    less,
    less_equal,
    log,
    log1p,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    mish,
    mod,
    multiply,
    negative,
    not_equal,
    power,
    prelu,
    reciprocal,
    relu,
    right_shift,
    rsqrt,
    sigmoid,
    sign,
    silu,
    silu_dx,
    sin,
    softplus,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    trunc,
    where,
)
from trnlab.sim.language.reductions import all, max, mean, min, prod, rms_norm, softmax, sum, var
from trnlab.sim.language.regions import profiler_region_close, profiler_region_open
from trnlab.sim.launch.legacy import explain_missing as _explain_missing
from trnlab.sim.launch.restrictions import restrict_class as _restrict_class
from trnlab.sim.launch.restrictions import restrict_module as _restrict
from trnlab.sim.state.objects import NKIObject
from trnlab.sim.tensor.allocate import ndarray, par_dim
from trnlab.sim.tensor.indexing import ds
from trnlab.sim.tensor.view import Tensor as NkiTensor
from trnlab.trace.dtypes import (
    DType,
    bfloat16,
    bool_,
    float4_e2m1fn_x4,
    float8_e4m3,
    float8_e4m3fn,
    float8_e4m3fn_x4,
    float8_e5m2,
    float8_e5m2_x4,
    float8_e8m0fnu,
    float16,
    float32,
    int8,
    int16,
    int32,
    int64,
    tfloat32,
    uint8,
    uint16,
    uint32,
)
from trnlab.trace.enums import Space as MemoryRegion

sbuf, psum, shared_hbm = MemoryRegion.sbuf, MemoryRegion.psum, MemoryRegion.shared_hbm
hbm = private_hbm = MemoryRegion.private_hbm
affine_range = sequential_range = range = static_range
bool = bool_
tile_size = _TileSize()

_guard_exports(globals(), "nl")
__getattr__ = _explain_missing("nki.language")
_restrict_class(NkiTensor, "NkiTensor")
_restrict_class(_TileSize, "nki.language.tile_size")
_restrict(globals(), "nki.language")
