"""Every element type, into a kernel and out of it, for each framework. The values are decoded by hand."""

import jax.numpy as jnp
import ml_dtypes  # noqa: F401  (teaches NumPy the names)
import nki.language as nl
import numpy as np
import pytest
import torch
import torch_xla  # noqa: F401
from kernels import reinterpret

from trnlab.trace.dtypes import DType

# A bit pattern, its size in bytes, and its value.
SAMPLES = {
    "bool": (1, 1, True),
    "int8": (0xFE, 1, -2),
    "int16": (0xFFFE, 2, -2),
    "int32": (0xFFFF_FFFE, 4, -2),
    "uint8": (0xFE, 1, 254),
    "uint16": (0xFFFE, 2, 65534),
    "uint32": (0xFFFF_FFFE, 4, 2**32 - 2),
    "float16": (0x3E00, 2, 1.5),
    "bfloat16": (0x3FC0, 2, 1.5),
    "float32": (0x3FC0_0000, 4, 1.5),
    "tfloat32": (0x3FC0_0000, 4, 1.5),
    "float8_e4m3": (0x3C, 1, 1.5),
    "float8_e4m3fn": (0x3C, 1, 1.5),
    "float8_e5m2": (0x3E, 1, 1.5),
    "float8_e8m0fnu": (0x82, 1, 8.0),
    "float8_e4m3fn_x4": (0xBC3C_3C3C, 4, 0xBC3C_3C3C),
    "float8_e5m2_x4": (0xBE3E_3E3E, 4, 0xBE3E_3E3E),
    "float4_e2m1fn_x4": (0xB333, 2, 0xB333),
}
HELD_AS = {
    "tfloat32": "float32",
    "float8_e4m3fn_x4": "uint32",
    "float8_e5m2_x4": "uint32",
    "float4_e2m1fn_x4": "uint16",
}


def torch_on(device):
    return lambda value, name: torch.tensor([[value]], dtype=getattr(torch, name)).to(device)


MAKERS = {
    **{device: torch_on(device) for device in ("cpu", "neuron", "xla")},
    "jax": lambda value, name: jnp.asarray(np.array([[value]], name)),
}


def type_of(array):
    return str(array.dtype).removeprefix("torch.")


@pytest.fixture(autouse=True)
def _trn3(monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn3")  # which has every type


def test_every_type_has_a_sample():
    values = [getattr(nl, name) for name in dir(nl)]
    assert {value for value in values if isinstance(value, DType)} == {*SAMPLES, "int64"}


@pytest.mark.parametrize("framework", MAKERS)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_type_goes_out_and_comes_back(name, framework):
    (bits, size, value), make = SAMPLES[name], MAKERS[framework]
    unsigned = f"uint{8 * size}"
    held = "float8_e4m3fn" if name == "float8_e4m3" and framework != "jax" else HELD_AS.get(name, name)
    result = reinterpret(make(bits, unsigned), unsigned, name)
    assert (type(result), type_of(result), result.item()) == (type(make(0, "int8")), held, value)
    assert reinterpret(make(value, held), held, unsigned).item() == bits


@pytest.mark.filterwarnings("ignore::trnlab.sim.KernelWarning")
@pytest.mark.parametrize("framework", MAKERS)
@pytest.mark.parametrize(("name", "narrowed", "value"), [("int64", "int32", -2), ("float64", "float32", 1.5)])
def test_64_bit_arguments_are_narrowed(name, narrowed, value, framework):
    result = reinterpret(MAKERS[framework](value, name), narrowed, narrowed)
    assert (type_of(result), result.item()) == (narrowed, value)


def test_float8_e4m3s_infinity_and_nan_do_not_reach_torch_as_numbers():
    result = reinterpret(torch.tensor([[0x77, 0x78, 0x7C]], dtype=torch.uint8), "uint8", nl.float8_e4m3).float()
    assert result[0, 0] == 240
    assert result[0, 1:].isnan().all()
