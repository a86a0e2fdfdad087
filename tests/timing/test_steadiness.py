"""Edits that change no result move the estimate by under 1%."""

import runpy

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.timing.kernels import nisa, nl, tile
from trnlab import sim
from trnlab.gate.guesses import is_same_work
from trnlab.trace.targets import PSUM_BANK_BYTES, PSUM_BYTES

STEPS = {
    "exp": "nisa.activation({0}, nl.exp, {1})",
    "scale": "nisa.tensor_scalar({0}, {1}, nl.multiply, 2.0)",
    "copy": "nisa.tensor_copy({0}, {1})",
    "reciprocal": "nisa.reciprocal({0}, {1})",
    "add": "nisa.tensor_tensor({0}, {1}, {2}, nl.add)",
    "matmul": "nisa.tensor_copy({0}, nl.matmul({1}[:, :128], {2}, transpose_x=True))",
}
HEAD = """from trnlab.sim.nki import isa as nisa, language as nl
def new(width): return nl.ndarray((128, width), nl.float32)
"""


@st.composite
def programs(draw):
    """A loop's statements, each with what it defines and what it needs. Every value is stored or used."""
    mode = f"dge_mode=nisa.dge_mode.{draw(st.sampled_from(['none', 'hwdge', 'unknown']))}"
    statements = [(f"t{n}", (), f"nisa.dma_copy({{0}}, x[i, {n}], {mode})") for n in range(draw(st.integers(2, 3)))]
    for _ in range(draw(st.integers(3, 9))):
        text, names = STEPS[draw(st.sampled_from(list(STEPS)))], [name for name, _, _ in statements]
        needs = tuple(draw(st.sampled_from(names)) for _ in range(1 + ("{2}" in text)))
        statements.append((f"t{len(names)}", needs, text))
    used = {name for _, needs, _ in statements for name in needs}
    ends = [name for name, _, _ in statements if name not in used]
    return statements + [
        (f"s{n}", (name,), f"nisa.dma_copy(out[i, {n}], {{1}}, {mode})") for n, name in enumerate(ends)
    ]


def reordered(statements, random):
    done, left = [], list(statements)
    while left:
        done.append(random.choice([each for each in left if set(each[1]) <= {name for name, _, _ in done}]))
        left.remove(done[-1])
    return done


def estimate_of(folder, statements, width, trips, prefix="", helpers=False):
    definitions, body = [], []
    for name, needs, text in statements:
        names = [prefix + each for each in (name, *needs)]
        body += [f"{names[0]} = new({width})"] * name.startswith("t")
        if helpers:
            given = ", ".join(dict.fromkeys(["x", "out", "i", *names[name.startswith("s") :]]))
            definitions.append(f"def make_{name}({given}): {text.format(*names)}")
        body.append(f"make_{name}({given})" if helpers else text.format(*names))
    stores = sum(name.startswith("s") for name, _, _ in statements)
    lines = [
        f"def {prefix}kernel(x):",
        f"    out = nl.ndarray(({trips}, {stores}, 128, {width}), x.dtype, nl.shared_hbm)",
    ]
    lines += [f"    for i in range({trips}):", *(f"        {line}" for line in body), "    return out"]
    path = folder / f"kernel_{len(list(folder.iterdir()))}.py"
    path.write_text("\n".join([HEAD, *definitions, *lines]))
    kernel = runpy.run_path(str(path))[f"{prefix}kernel"]
    launch = sim.run(kernel, (np.zeros((trips, 3, 128, width), np.float32),), arithmetic=False)
    assert (launch.errors, launch.trace.unread) == ([], [])
    return launch.estimate


def competes(statements, width, trips):
    """The manual's exceptions: SBUF or PSUM is handed out a second time, or two matmuls share a stationary tile."""
    tiles = sum(name.startswith("t") for name, _, _ in statements)
    stationary = [needs[0] for _, needs, text in statements if text == STEPS["matmul"]]
    reuses_sbuf = trips * (tiles + len(stationary)) * 4 * width > sim.TARGETS["trn2"].usable_sbuf_bytes
    reuses_psum = trips * len(stationary) * PSUM_BANK_BYTES > PSUM_BYTES
    return reuses_sbuf or reuses_psum or len(set(stationary)) < len(stationary)


@settings(max_examples=25, deadline=None, phases=[Phase.generate], derandomize=True, database=None)
@given(programs(), st.sampled_from([128, 512]), st.sampled_from([1, 4, 16]), st.randoms(use_true_random=True))
def test_reordering_renaming_and_helpers_move_the_estimate_by_under_one_percent(
    tmp_path_factory, statements, width, trips, random
):
    folder = tmp_path_factory.mktemp("kernels")
    plain = estimate_of(folder, statements, width, trips)
    assert estimate_of(folder, statements, width, trips, prefix="other_", helpers=True).latency_us == plain.latency_us
    other = estimate_of(folder, reordered(statements, random), width, trips)
    assert is_same_work(plain.lines, other.lines), "so a verdict would say that a move rests on a guess"
    limit = 0.1 if competes(statements, width, trips) else 0.01
    assert other.latency_us == pytest.approx(plain.latency_us, rel=limit)


def two_inputs(x, order):
    """The longest way from either input to the end is the same, but the first has two such ways."""
    out, loaded = tile((3, 128, 2048), buffer=nl.shared_hbm), {index: nl.load(x[index]) for index in order}
    for place, index in enumerate([0, 0, 1]):
        nl.store(out[place], nl.reciprocal(loaded[index]))
    return out


def test_the_order_of_two_equally_urgent_loads_does_not_count():
    x = np.zeros((2, 128, 2048), np.float32)
    one, other = (sim.run(two_inputs, (x, order), arithmetic=False).estimate for order in [(0, 1), (1, 0)])
    assert one.latency_us == other.latency_us


def exponentials(x, unread=False, one_tile=False, second=nl.exp):
    out, a, b = tile(x.shape, buffer=nl.shared_hbm), tile((128, 512)), tile((128, 512))
    for i in range(x.shape[0]):
        a, b = (a, b) if one_tile else (tile((128, 512)), tile((128, 512)))
        nisa.dma_copy(dst=a, src=x[i])
        nisa.activation(b, second if i % 2 else nl.exp, a)
        if unread:
            nisa.reciprocal(tile((128, 512)), a)
        nisa.dma_copy(dst=out[i], src=b)
    return out


def launch_of(**switches):
    return sim.run(exponentials, (np.zeros((16, 128, 512), np.float32),), switches, arithmetic=False)


def test_work_whose_result_nothing_reads_is_left_out():
    plain, padded = launch_of().estimate, launch_of(unread=True).estimate
    assert (padded.latency_us, padded.lines, plain.guesses) == (plain.latency_us, plain.lines, {})


@pytest.mark.parametrize(
    ("switches", "guess"), [({"one_tile": True}, "tile_reuse"), ({"second": nl.rsqrt}, "activation_tables")]
)
def test_a_cost_that_the_compiler_may_remove_is_charged_and_marked_as_a_guess(switches, guess):
    plain, slower = launch_of().estimate, launch_of(**switches).estimate
    assert list(slower.guesses) == [guess]
    assert slower.guesses[guess] > 0.5 * (slower.latency_us - plain.latency_us) > 1
