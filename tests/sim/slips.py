"""A valid call of each public function and tensor method, and the ways to spoil one."""

import ast
import inspect

import numpy as np

from tests.sim.variants.tiles import counting, psum
from trnlab import sim
from trnlab.sim.language.methods import PUBLIC
from trnlab.sim.nki import isa as nisa
from trnlab.sim.nki import language as nl


def tile(columns=32, dtype=nl.float32, rows=32):
    return nl.ones((rows, columns), dtype)


def hbm():
    return nl.ones((32, 32), nl.float32, nl.shared_hbm)


def words(columns=32, rows=32):
    return tile(columns, nl.uint32, rows)


def packed():
    return nl.zeros((32, 8), nl.float8_e4m3fn_x4)


def seeded(size=1):
    nisa.rand_set_state(words(6))
    nisa.set_rng_seed(words(1, 1))
    return words(size)


USUAL = {
    "tile()": "dst src data data0 data1 data2 x y w value on_true on_true_tile condition stationary moving tensor",
    "hbm()": "source",
    "tile(1)": "bound0 bound1",
    "1.0": "operand0 imm0 imm1 imm initial fill_value on_false on_false_value min max",
    "0.5": "prob rate",
    "nl.add": "op op0 op1 reduce_op",
    "nl.less": "comp_op0 comp_op1",
    "0": "send_to_rank recv_from_rank pipe_id channel_multiplier lower start",
    "1": "axis dim upper end",
    "32": "n size",
    "(32, 32)": "shape element_shape",
    "(32, 8)": "tile_shape",
    "(1, 2)": "block_shape",
    "nl.float32": "dtype",
    "nl.sbuf": "buffer",
    "[[1, 32]]": "pattern",
    "tile(dtype=nl.uint8)": "predicate",
    "words()": "indices",
    "'text'": "label print_prefix",
    "lambda _: None": "body_fun",
}
"""The argument for each required parameter, unless the function has its own below."""
OWN = {
    "nisa.activate2": "op=nl.exp, op0=nl.multiply",
    "nisa.activation": "op=nl.exp",
    "nisa.activation_reduce": "op=nl.exp, reduce_res=tile(1)",
    "nisa.memset": "value=1.0",
    "nisa.nc_stream_shuffle": "shuffle_mask=[0] * 32",
    "nisa.dma_compute": "srcs=[tile(), tile()]",
    "nisa.scalar_tensor_tensor": "operand1=tile()",
    "nisa.tensor_scalar": "operand0=1.0",
    "nisa.core_barrier": "data=hbm(), cores=(0,)",
    "nisa.local_gather": "dst=tile(16), src_buffer=tile(), index=tile(1, nl.uint16)",
    "nisa.nc_matmul": "dst=psum((32, 32)), accumulate=False",
    "nisa.nc_matmul_mx": "dst=psum((8, 8)), stationary=packed(), moving=packed(), accumulate=False, "
    "stationary_scale=tile(8, nl.uint8, 4), moving_scale=tile(8, nl.uint8, 4)",
    "nisa.quantize_mx": "dst=packed(), src=tile(32, nl.bfloat16), dst_scale=tile(8, nl.uint8, 4)",
    "nisa.rand_get_state": "dst=seeded(6)",
    "nisa.rand_set_state": "src_seeds=words(6)",
    "nisa.rand2": "min=0.0",
    "nisa.rng": "dst=words()",
    "nisa.set_rng_seed": "src_seeds=words(1, 1)",
    "nisa.bn_aggr": "dst=tile(2), data=tile(6)",
    "nisa.bn_stats": "dst=tile(6)",
    "nisa.tensor_partition_reduce": "dst=tile(rows=1)",
    "nisa.tensor_reduce": "dst=tile(1)",
    "nisa.register_load": "dst=nisa.register_alloc(), src=words(1, 1)",
    "nisa.register_move": "dst=nisa.register_alloc(), src=1",
    "nisa.register_store": "dst=words(1, 1), src=nisa.register_alloc(1)",
    "nisa.scalar_load": "src=counting(0, 1)",
    "nisa.scalar_store": "dst=counting(0, 1), value=nisa.scalar_load(counting(0, 1))",
    "nisa.max8": "dst=tile(8)",
    "nisa.nc_find_index8": "dst=words(8), vals=tile(8)",
    "nisa.nc_match_replace8": "vals=tile(8)",
    "nisa.nonzero_with_count": "dst=tile(33, nl.int32, 128), src=tile(rows=128)",
    "nisa.sequence_bounds": "dst=nl.ndarray((1, 2, 32), nl.float32), segment_ids=tile(rows=1)",
    "nisa.topk": "val_dst=tile(8, nl.bfloat16), idx_dst=words(8), src=tile(32, nl.bfloat16), n=512",
    "nl.while_loop": "init=nisa.register_alloc(1), body_fun=lambda _: nisa.register_alloc(0)",
    "nl.random_seed": "seed=words(1, 1)",
    "nl.shared_constant": "constant=np.ones((2, 2), np.float32)",
    "nl.load": "src=hbm()",
    "nl.load_transpose2d": "src=hbm()",
    "nl.store": "dst=hbm()",
    "nl.matmul": "transpose_x=True",
    "nl.invert": "x=words()",
    **{f"nl.{name}": "x=words(), y=1" for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    **{f"nl.{name}_shift": "x=words(), y=1" for name in ("left", "right")},
    "hbm().ap": "pattern=[[32, 32], [1, 32]]",
    "tile(1).broadcast": "",
    "tile(1).squeeze_dim": "",
    "hbm().reshape((4, 8, 32)).flatten_dims": "start_dim=0, end_dim=1",
    "tile().indirect": "index=tile(2, nl.uint16)",
    "hbm().permute": "dims=(1, 0)",
    "hbm().rearrange": "src_pattern=('a', 'b'), dst_pattern=('b', 'a')",
    "hbm().reshape_dim": "shape=(4, 8)",
    "hbm().select": "index=0",
    "hbm().vector_select": "dim=0, vector_offset=counting(0, 32)",
    "tile().__getitem__": "key=0",
    "tile().__setitem__": "key=slice(None)",
    "tile().__add__": "other=1.0",
    "nl.tiles(tile(), (32, 8)).__getitem__": "key=0",
    "nl.tiles": "tile_shape=(32, 8)",
    "nl.blocks": "tile_shape=(32, 8), block_shape=(1, 2)",
}
NEVER_VALID = {"nl.average", "nl.prelu", "nl.bypass", "nl.divide", "nl.mod", "nl.fmod"}
NEVER_VALID |= {"nisa.sendrecv", "nisa.sendrecv_compute"}  # at LNC 1
UNPAIRED = {"nl.profiler_region_open", "nl.profiler_region_close"}
WRONG = [
    *("None", "'sbuf'", "2.0", "1.5", "-1", "0", "3", "10**30", "float('nan')", "True", "{}", "()", "np.float32"),
    *("[1.0, 2.0]", "[[1, 2], [3]]", "(32, 16.0)", "(1,)", "(1, 2, 3)", "[[1.0, 32]]", "[tile()]", "slice(0, 2.0)"),
    *("np.ones((32, 32), np.float32)", "np.arange(2)", "np.float32(2)", "tile()", "hbm()", "nl.add", "np.add"),
    *("nl.psum", "nl.bfloat16", "nisa.register_alloc(1)", "nl.ds(0, 2)", "nisa.memset(tile(), 0.0)"),
]
NAMES = {**globals(), "counting": counting, "psum": psum, "np": np}


def functions():
    """Each as an expression."""
    found = [
        f"{prefix}.{name}"
        for prefix, module in (("nisa", nisa), ("nl", nl))
        for name, value in vars(module).items()
        if inspect.isfunction(value) and not name.startswith("_")
    ]
    special = {name.rpartition(".")[2] for name in OWN if "(" in name}
    methods = [f"tile().{name}" for name in PUBLIC[nl.NkiTensor] if name not in special]
    return list(dict.fromkeys([*found, *methods, *OWN]))


def parameters(function):
    owner, _, name = function.rpartition(".")
    holder = NAMES.get(owner) or (nl.NkiGrid if owner.startswith("nl.") else nl.NkiTensor)
    named = [
        p for p in inspect.signature(getattr(holder, name)).parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD
    ]
    return named if owner in NAMES else named[1:]


def valid_arguments(function):
    """Expressions, by keyword."""
    usual = {name: value for value, names in USUAL.items() for name in names.split()}
    own = {k.arg: ast.unparse(k.value) for k in ast.parse(f"f({OWN.get(function, '')})").body[0].value.keywords}
    return {p.name: usual.get(p.name) for p in parameters(function) if p.default is p.empty} | own


def call(function, arguments, *positional):
    return f"{function}({', '.join([*positional, *(f'{name}={value}' for name, value in arguments.items())])})"


def spoilt_calls(function):
    valid, names = valid_arguments(function), [p.name for p in parameters(function)]
    for name in dict.fromkeys([*names, *["name"] * function.startswith("nisa.")]):
        yield from (call(function, valid | {name: value}) for value in WRONG)
    if "__" not in function:
        for name, value in valid.items():
            rest = {other: value for other, value in valid.items() if other != name}
            yield from (call(function, rest), call(function, rest | {f"{name}s": value}))
        yield from (call(function, valid | {"mask": "None"}), call(function, valid, "1"), call(function, {}, *"1" * 20))


def use(result):
    """A slip can also lie hidden in a result until that is used."""
    if inspect.isgenerator(result):
        next(result, None)
    elif type(result) is type(nl.ds(0, 1)):
        use(hbm()[result])
    elif isinstance(result, nl.NkiTileGrid):
        use(result[(0,) * len(result.shape)].data)
    elif isinstance(result, nl.NkiTensor):
        (nl.copy if nl.is_on_chip(result.buffer) else nl.load)(result if result.ndim > 1 else result.expand_dim(1))


def launch(expression):
    names = NAMES | {"use": use}
    exec(compile(f"def kernel():\n    use({expression})", "kernel.py", "exec"), names)
    return sim.run(names["kernel"], target="trn3")


def fault(expression):
    """What is wrong with the simulator's answer to this call, if anything."""
    result = launch(expression)
    for finding in result.findings:
        if finding.kind == "kernel-exception" or "Fix: " not in finding.message or "\n" in finding.message:
            return finding.message
    if result.errors and result.errors[0].stack[0].line != 2:
        return f"not on the line: {result.errors[0]}"
    if not result.errors:
        assert result.estimate.latency_us > 0
    result.trace.to_bytes()
    return None
