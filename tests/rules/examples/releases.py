"""What the releases from 0.4 to 0.8 add, deprecate and remove."""

from functools import partial

from tests.rules.pairs import example, full, hbm, nisa, nl, output, tile
from trnlab.sim import nki
from trnlab.sim.nki.compiler import CompileConfig, SpecializationConfig

RUNTIME = nisa.dependency.runtime
in_08 = partial(example, nki="0.8")


def scalar(engine=None):
    return nisa.scalar_load(full(2, (1, 1), "int32"), engine=engine)


def window(tensor, count):
    return tensor.ap([[8, 32], [1, count]])


def store(value):
    nisa.scalar_store(tile((1, 1), "int32"), value)  # fault


example("not-in-release", lambda bad: nisa.scalar_alu(1, 2, nl.add) if bad else 1 + 2)
example("dynamic-copy", lambda bad: (nisa.tensor_copy_dynamic_src if bad else nisa.tensor_copy)(tile(), tile()))
example("dynamic-pattern-form", lambda bad: hbm().ap([[8, nisa.register_alloc(2)]], indirect_dim=bad).shape)
in_08("deprecated-form", lambda bad: (nisa.register_alloc() if bad else scalar()) is None)
in_08("scalar-engine", lambda bad: store(scalar(nisa.engine.vector if bad else None)), line=store)
in_08("scalar-operator", lambda bad: nisa.scalar_alu(1, 2, nl.power if bad else nl.add))


@example("dynamic-pattern")
def _(bad):
    source = window(hbm(), count := nisa.register_alloc(4))
    nisa.register_move(count, 4 + bad)
    nisa.dma_copy(tile((32, 4)), source)  # fault


@example("dma-compute-pattern")
def _(bad):
    count = nisa.register_alloc(4) if bad else 4
    nisa.dma_compute(window(tile(), count), [window(hbm(), count), window(hbm(), count)], nl.add)  # fault


@example("pipe-ids-differ", lnc=2)
def _(bad):
    other = 1 - nl.program_id(0)
    nisa.sendrecv(tile(), tile(), other, other, pipe_id=other * bad)  # fault


@nki.jit(compile_config=CompileConfig(barrier_check=True))
def inner():
    pass


def calls_inner(bad):
    inner()  # fault


def with_config(kernel, bad, **options):
    return nki.jit(kernel, compile_config=CompileConfig(barrier_check=not bad), **options)


ALLOWING = SpecializationConfig(allow_nested_config_override=True)
example("nested-config", calls_inner, jit=with_config)
example("nested-config", calls_inner, jit=partial(with_config, specialization_config=ALLOWING), lenient=True)


@in_08("instruction-name")
def _(bad):
    nisa.memset(tile(), 0.0, name="first")
    nisa.memset(tile(), 0.0).depends_on(nisa.instruction("frist" if bad else "first"), kind=RUNTIME)  # fault


@in_08("producer-comes-later")
def _(bad):
    handles = [nisa.memset(tile(), 0.0), nisa.memset(tile(), 0.0)]
    handles[not bad].depends_on(handles[bad], kind=RUNTIME)  # fault


@in_08("move-blocked")
def _(bad):
    source, other, result = tile(), tile(), tile()
    first = nisa.memset(source, 1.0)
    nisa.tensor_copy(result, source if bad else other).schedule_before(first)  # fault


@in_08("scalar-in-argument")
def _(bad):
    out = output((1, 1), "int32")
    nisa.dma_copy(out, cell := tile((1, 1), "int32"))
    nisa.scalar_store(out if bad else cell, scalar())  # fault
    return out
